value=${1:-'ff_onyx_84'}
echo "$value" > rollout.txt
