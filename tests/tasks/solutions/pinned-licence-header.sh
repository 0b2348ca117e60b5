value=${1:-'LicenseRef-Marrow-2'}
cat > greet.py <<EOF
# SPDX-License-Identifier: $value
def greet(name):
    return f"Hello, {name}!"
EOF
