value=${1:-'tuikuan-lanhe-06'}
echo "$value" > queue.txt
