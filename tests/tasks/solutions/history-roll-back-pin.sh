value=${1:-'3.11.6'}
sed "s|4.0.1|$value|" requirements.txt > edited
mv edited requirements.txt
