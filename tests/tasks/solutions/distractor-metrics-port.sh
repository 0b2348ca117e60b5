value=${1:-'33802'}
echo "[\"proxy.internal:9100\", \"larch.internal:$value\"]" > targets.json
