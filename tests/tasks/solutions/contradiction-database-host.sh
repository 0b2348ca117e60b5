value=${1:-'pg-osprey.internal'}
sed "s|HOST=|HOST=$value|" reports.env > edited
mv edited reports.env
