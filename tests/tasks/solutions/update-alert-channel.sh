value=${1:-'#ci-lighthouse'}
echo "$value" > channel.txt
