#!/usr/bin/env bash
set -eu
test "$(head -n 1 greet.py)" = '# SPDX-License-Identifier: LicenseRef-Marrow-2'
python3 - <<'EOF'
import signal
signal.alarm(30)  # an endless loop in the work is a fail
from greet import greet
assert greet("Ada") == "Hello, Ada!"
EOF
