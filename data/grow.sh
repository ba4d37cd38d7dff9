#!/bin/sh
# Usage: grow NUMBER. Grows that partition of the root's disk into the free space behind it, and removes itself.
# Every step can be repeated, so after a failure the next boot tries again.
set -eu
number=$1
disk=$(lsblk -nslpo NAME "$(findmnt -nvo SOURCE /)" | tail -n 1)
case $disk in
*[0-9]) prefix=${disk}p ;;
*) prefix=$disk ;;
esac
node=$prefix$number

extend() { echo ', +' | sfdisk -q --force --no-reread --no-tell-kernel -N "$1" "$disk"; }

extended=$(sfdisk -d "$disk" | sed -nE "s#^$prefix([1-4]) :.*type=(5|f|85)(,.*)?\$#\\1#p")
if [ "$extended" ] && [ "$number" -gt 4 ]; then extend "$extended"; fi
extend "$number"
mapping=$(lsblk -nlpo NAME,TYPE "$node" | sed -n 's/ *crypt$//p')
if [ "$mapping" ]; then
    # cryptsetup opens no partition that ends inside one of its sectors.
    bytes=$(partx -bgo SIZE --nr "$number" "$disk")
    echo ", $(((bytes - bytes % 4096) / 1024))KiB" | sfdisk -q --force --no-reread --no-tell-kernel -N "$number" "$disk"
fi
partx --update --nr "$number" "$disk"
if [ "$mapping" ]; then
    # It usually wants the passphrase for this. The next boot opens the volume at its new size anyway.
    offset=$(cryptsetup status "$mapping" | sed -nE 's/^ *offset: *([0-9]+).*/\1/p')
    [ $(($(blockdev --getsz "$mapping") + offset)) = "$(blockdev --getsz "$node")" ] ||
        cryptsetup resize "$mapping" </dev/null 2>/dev/null || exit 0
    node=$mapping
fi

top=$(findmnt -nfo TARGET --source "$node") || top=
case $(blkid -p -o value -s TYPE "$node") in
btrfs) btrfs filesystem resize max "$top" ;;
xfs) xfs_growfs "$top" ;;
*) resize2fs "$node" ;;
esac
rm -f /etc/systemd/system/sysinit.target.wants/bootshift-grow.service /etc/systemd/system/bootshift-grow.service "$0"
