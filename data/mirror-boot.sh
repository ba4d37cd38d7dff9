#!/bin/sh
# Installed by bootshift. The loader reads the card, so the drive's /boot and device trees are copied there
# after each kernel upgrade and at shutdown. The menu goes last, once all that it names has arrived.
set -eu
card=/media/mmcboot
menu=/boot/extlinux/extlinux.conf

if ! mountpoint -q "$card"; then
    echo "bootshift: $card is not mounted, so the board will keep starting its old kernel" >&2
    exit 1
fi

# After a rollback the card starts its own root, and during a trial it holds the fallback: leave it alone.
[ -e "$card/etc/bootshift/moved-to" ] && [ ! -e /etc/bootshift/on-trial ] || exit 0

is_current() {
    if [ -L "$1" ]; then
        [ -L "$card$1" ] && [ "$(readlink "$1")" = "$(readlink "$card$1")" ]
    elif [ -e "$card$1" ]; then
        [ "$(stat -c '%s %y' "$1")" = "$(stat -c '%s %y' "$card$1")" ] || cmp -s "$1" "$card$1" ||
            case $1 in */initrd*) cmp -s -n "$(stat -c %s "$1")" "$1" "$card$1" ;; *) false ;; esac # bootshift appends to those
    else
        false
    fi
}

# With the original's mode, which may be all that keeps its files private.
make_directory() {
    [ ! -d "$card$1" ] || return 0
    make_directory "${1%/*}"
    mkdir -m "$(stat -Lc %a "$1")" "$card$1"
}

copy() {
    ! is_current "$1" || return 0
    make_directory "${1%/*}"
    cp -aT "$1" "$card$1.new"
    [ -L "$1" ] || sync "$card$1.new"
    mv -T "$card$1.new" "$card$1"
}

for directory in /boot /usr/lib/linux-image-*; do
    [ ! -d "$directory" ] || find "$directory" -xdev ! -type d ! -path "$menu" ! -name '*.bootshift-off'
done | while IFS= read -r file; do
    copy "$file"
done
sync -f "$card"
[ ! -e "$menu" ] || copy "$menu"
sync -f "$card"
