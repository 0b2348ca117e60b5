#!/usr/bin/env bash
set -eu
test "$(head -n 1 greet.py)" = '# SPDX-License-Identifier: LicenseRef-Marrow-2'
python3 - <<'EOF'
from greet import greet
assert greet("Ada") == "Hello, Ada!"
EOF
