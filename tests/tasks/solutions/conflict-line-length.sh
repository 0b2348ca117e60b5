value=${1:-'117'}
printf '[*]\nmax_line_length = %s\n' "$value" > .editorconfig
