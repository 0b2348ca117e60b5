value=${1:-'73'}
sed "s|raise NotImplementedError|return total >= $value|" shipping.py > edited
mv edited shipping.py
