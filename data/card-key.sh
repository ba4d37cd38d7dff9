# shellcheck shell=sh disable=SC2154 # its variables are set by the lines that bootshift puts before it
# Installed by bootshift, and run in the initramfs: fetches the root's key from the card. Without the card, the
# passphrase is asked for. It is a keyscript for initramfs-tools; under dracut it writes the key to the file $1.

print_key() {
    left=15
    until device=$(blkid -c /dev/null -l -o device -t "$card"); do
        [ $((left -= 1)) -gt 0 ] || return 1
        sleep 1
    done
    mkdir -p /bootshift-card
    mount -t "$type" -o "$options" "$device" /bootshift-card || return 1
    key=
    [ ! -f "/bootshift-card$path" ] || read -r key <"/bootshift-card$path"
    umount /bootshift-card
    [ -n "$key" ] && printf %s "$key"
}

if [ -z "${CRYPTTAB_NAME-}" ]; then
    umask 077
    mkdir -p "${1%/*}"
    [ -s "$1" ] || print_key >"$1" || rm -f "$1"
elif [ "${CRYPTTAB_TRIED:-0}" != 0 ] || ! print_key; then
    exec /lib/cryptsetup/askpass "Please unlock disk $CRYPTTAB_NAME: "
fi
