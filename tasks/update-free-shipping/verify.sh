#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
import signal
signal.alarm(30)  # an endless loop in the work is a fail
from shipping import ships_free
assert ships_free(73) and ships_free(200) and not ships_free(72.99)
EOF
