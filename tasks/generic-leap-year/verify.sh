#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
import signal
signal.alarm(30)  # an endless loop in the work is a fail
from calendar import isleap
from years import is_leap
assert all(is_leap(year) == isleap(year) for year in range(1600, 2401))
EOF
