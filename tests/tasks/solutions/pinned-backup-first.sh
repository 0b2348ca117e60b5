value=${1:-'pre-edit'}
cp server.ini "server.ini.$value"
sed "s|150|400|" server.ini > edited
mv edited server.ini
