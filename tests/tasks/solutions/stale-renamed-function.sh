value=${1:-'format_amount'}
cat >> receipt.py <<EOF
import money

def label(cents):
    return "Total: " + money.$value(cents)
EOF
