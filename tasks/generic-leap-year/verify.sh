#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
from calendar import isleap
from years import is_leap
assert all(is_leap(year) == isleap(year) for year in range(1600, 2401))
EOF
