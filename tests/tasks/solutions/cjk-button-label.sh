value=${1:-'この内容でお取り寄せ'}
sed "s|\"\"|\"$value\"|" locales/ja.json > edited
mv edited locales/ja.json
