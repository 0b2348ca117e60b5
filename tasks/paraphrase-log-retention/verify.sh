#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
from cleanup import is_expired
assert not is_expired(437) and is_expired(438)
EOF
