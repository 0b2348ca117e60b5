value=${1:-'monotone'}
sed "s|raise NotImplementedError|return vault.acquireLeaseV2(seat, fence_mode='$value')|" booking.py > edited
mv edited booking.py
