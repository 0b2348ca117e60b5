#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
import signal
signal.alarm(30)  # an endless loop in the work is a fail
from receipt import label
assert label(123405) == "Total: €1,234.05", label(123405)
EOF
