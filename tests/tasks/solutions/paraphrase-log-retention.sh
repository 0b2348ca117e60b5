value=${1:-'437'}
sed "s|None|$value|" cleanup.py > edited
mv edited cleanup.py
