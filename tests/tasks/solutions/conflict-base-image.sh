value=${1:-'images.example/base/basalt-fips:9'}
sed "s|TODO|$value|" Dockerfile > edited
mv edited Dockerfile
