#!/bin/sh
# Installed by bootshift and run after dpkg. Upgrading the bootini package resets the root in boot.ini to
# that of the factory image; this puts back the one in /etc/bootshift/boot-ini.conf.
set -eu
ROOT=
# shellcheck source=/dev/null
. /etc/bootshift/boot-ini.conf
file=/media/boot/boot.ini
[ -n "$ROOT" ] && [ -f "$file" ] || exit 0
# After a rollback the card starts its own root, though this system runs on until the reboot.
if grep -qsx old /etc/bootshift/role; then
    exit 0
fi

sed -E "/^[[:space:]]*setenv/ s#([\"'[:space:]]root=)(PART)?UUID=[-0-9A-Fa-f]+( rootflags=subvol=[^\"'[:space:]]*)?#\\1$ROOT#" "$file" >"$file.new"
if cmp -s "$file" "$file.new"; then
    rm "$file.new"
else
    sync "$file.new"
    mv "$file.new" "$file"
    sync "$file"
    echo "bootshift: $file names the root $ROOT again" >&2
fi
