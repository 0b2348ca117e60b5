#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
from receipt import label
assert label(123405) == "Total: €1,234.05", label(123405)
EOF
