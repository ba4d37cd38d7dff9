#!/bin/sh
# Added to the initramfs by bootshift: runs its scripts, and then the init that was here, which keeps these mounts.
(
    export PATH=/usr/sbin:/usr/bin:/sbin:/bin
    mkdir -p /proc /sys /dev /run
    mount -t proc -o nosuid,noexec,nodev proc /proc
    mount -t sysfs -o nosuid,noexec,nodev sysfs /sys
    mount -t devtmpfs -o nosuid,mode=0755 devtmpfs /dev
    mount -t tmpfs -o nosuid,nodev,mode=0755,size=20% tmpfs /run
    # shellcheck source=data/initramfs-generic.sh
    . /bootshift/generic
    bootshift_run drivers
    bootshift_run root
)
exec /init.original "$@"
