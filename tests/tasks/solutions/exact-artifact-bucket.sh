value=${1:-'ferrow-dist-7k2q'}
echo "$value" > bucket.txt
