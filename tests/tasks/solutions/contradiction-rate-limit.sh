value=${1:-'340'}
echo "$value" > limit.txt
