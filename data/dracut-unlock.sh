#!/bin/bash
# shellcheck disable=SC2154 # its variables are dracut's
# Installed by bootshift as a module of dracut, which puts no crypttab into an initramfs that is not host-only.

root_lines() { grep -s '^[^#]*x-initrd\.attach' "$dracutsysrootdir/etc/crypttab"; }

check() { root_lines >/dev/null; }

depends() {
    echo crypt
    # Part of crypt in older releases.
    ! compgen -G "$dracutbasedir/modules.d/*systemd-cryptsetup" >/dev/null || echo systemd-cryptsetup
}

install() {
    [[ -s $initdir/etc/crypttab ]] || root_lines >"$initdir/etc/crypttab"
    inst_multiple blkid setsid
    [[ -e $moddir/card-key.conf ]] || return 0
    inst_simple /usr/local/sbin/bootshift-card-key
    inst_simple "$moddir/card-key.conf" /etc/systemd/system/systemd-cryptsetup@.service.d/bootshift.conf
}
