value=${1:-'/_ops/pulse-v3'}
sed "s|\"\"|\"$value\"|" deploy/probe.json > edited
mv edited deploy/probe.json
