# shellcheck shell=sh disable=SC2034,SC2154 # its variables are those of /init
# Added to the initramfs by bootshift: what its scripts need to know of initramfs-tools.
bootshift_root=$ROOT
bootshift_flags=${ROOTFLAGS#-o }

bootshift_find() { resolve_device "$1"; }
bootshift_type_of() { get_fstype "$1"; }
bootshift_reset_on_failure() { panic=10; }

# run-init opens the new root's /dev/console, even for a dry run. A separate /usr is not mounted yet, and its
# init cannot be seen.
bootshift_has_init() {
    mount -o bind /dev "$1/dev" || return
    run-init -n "$1" "$init" >/dev/null 2>&1 || { [ -L "$1/sbin" ] && [ ! -d "$1/usr/sbin" ]; }
    bootshift_status=$?
    umount "$1/dev"
    return $bootshift_status
}

bootshift_use_root() {
    ROOT=$1
    [ -z "$2" ] || ROOTFSTYPE=$2 ROOTFLAGS=${3:+-o $3}
    resume=
    noresume=y
    # Later scripts read this file again, and it may name the drive.
    echo "ROOT=$ROOT" >>/conf/param.conf
}

