#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
import json
targets = json.load(open("targets.json"))
assert sorted(targets) == ["larch.internal:33802", "proxy.internal:9100"], targets
EOF
