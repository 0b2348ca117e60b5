#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
import signal
signal.alarm(30)  # an endless loop in the work is a fail
from cleanup import is_expired
assert not is_expired(437) and is_expired(438)
EOF
