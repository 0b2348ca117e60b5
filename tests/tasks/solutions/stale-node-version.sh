value=${1:-'22.11.0'}
echo "$value" > node-version.txt
