#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
import signal
signal.alarm(30)  # an endless loop in the work is a fail
from booking import reserve

class Vault:
    def acquireLeaseV2(self, key, fence_mode=None):
        return key, fence_mode

assert reserve(Vault(), "14C") == ("14C", "monotone")
EOF
