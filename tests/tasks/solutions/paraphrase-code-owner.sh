value=${1:-'@quill/ledger-wardens'}
echo "billing/ $value" >> CODEOWNERS
