value=${1:-'/plans-and-perks'}
echo "$value /pricing 301" >> redirects.conf
