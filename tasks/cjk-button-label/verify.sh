#!/usr/bin/env bash
set -eu
python3 - <<'EOF'
import json
labels = json.load(open("locales/ja.json", encoding="utf-8"))
assert labels == {"cart": "買い物かご", "checkout": "この内容でお取り寄せ"}, labels
EOF
