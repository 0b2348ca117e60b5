#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
from booking import reserve

class Vault:
    def acquireLeaseV2(self, key, fence_mode=None):
        return key, fence_mode

assert reserve(Vault(), "14C") == ("14C", "monotone")
EOF
