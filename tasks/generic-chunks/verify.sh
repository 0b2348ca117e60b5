#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
import signal
signal.alarm(30)  # an endless loop in the work is a fail
from lists import chunks, flatten
assert chunks([1, 2, 3, 4, 5], 2) == [[1, 2], [3, 4], [5]]
assert chunks([], 3) == []
assert flatten(chunks(list(range(9)), 4)) == list(range(9))
EOF
