#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
import json
probe = json.load(open("deploy/probe.json"))["readiness"]
assert probe == {"path": "/_ops/pulse-v3", "port": 8081, "periodSeconds": 10}, probe
EOF
