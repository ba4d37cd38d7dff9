#!/bin/sh
# shellcheck disable=SC2034,SC2154,SC2317 # shared with the scripts that it reads
# Installed by bootshift for a trial boot without an initramfs. The kernel starts it from the card's root, in
# place of init. It hands over to the drive's init, or to the card's if the drive is missing or has failed.
(
    export PATH=/usr/sbin:/usr/bin:/sbin:/bin
    mountpoint -q /proc || mount -t proc -o nosuid,noexec,nodev proc /proc
    mountpoint -q /sys || mount -t sysfs -o nosuid,noexec,nodev sysfs /sys
    mountpoint -q /dev || mount -t devtmpfs -o nosuid,mode=0755 devtmpfs /dev
    mountpoint -q /run || mount -t tmpfs -o nosuid,nodev,mode=0755,size=20% tmpfs /run
    # shellcheck source=data/initramfs-generic.sh
    . "$0.d/generic"
    bootshift_use_root() { exit 1; }
    bootshift_start_watching() { cp "$0.d/watch" /run/bootshift/watcher; }
    # shellcheck source=/dev/null
    . "$0.d/fallback"

    [ "$bootshift_verdict" = trial ] && bootshift_wait "$bootshift_drive" 0 || exit 1
    case " $bootshift_words " in *" rw "*) access=rw ;; *) access=ro ;; esac
    mount -t "$bootshift_type" -o "${bootshift_flags:+$bootshift_flags,}$access" "$bootshift_device" /tmp || exit
    # shellcheck source=data/initramfs-generic.sh
    . "$0.d/generic"
    bootshift_use_root "$bootshift_drive"
) || exec /sbin/init "$@"

# From here on a failure ends in a panic and a reset, and the card starts next. The watcher is the drive's own
# shell, since any program of the card's would keep the card mounted.
set -e
cd /tmp
for directory in dev run sys proc; do
    /bin/mount -n --move "/$directory" "$directory"
done
PATH=/usr/sbin:/usr/bin:/sbin:/bin pivot_root . tmp
# shellcheck disable=SC2016 # for the drive's shell
exec /bin/sh -c '
    /bin/umount -l /tmp
    if [ -f /run/bootshift/watcher ]; then
        (PATH=/usr/bin:/bin && . /run/bootshift/watcher && bootshift_start_watching)
    fi
    exec /sbin/init "$@"' sh "$@"
