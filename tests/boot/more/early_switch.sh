# shellcheck shell=bash
# The trial boot of a system whose initramfs takes no hooks. Debian's kernel cannot do without one altogether.
. "$ROOT/tests/boot/lib/lab.sh"

test_the_card_hands_over_or_stays() {
    system_tree arm64
    echo 'The kernel stops here, and bootshift calls the whole unreadable.' >>"$INITRD"
    mv root/boot/* boot
    extlinux_conf boot "" PARTUUID=5e3da3da-02
    two_partition_card card.img /boot
    truncate -s 1G ssd.img
    power_on generic card=card.img nvme=ssd.img
    migrate_while_writing /dev/nvme0n1 root-only --no-bench
    assert_json '.switch.trial == "early-switch"'
    power_off
    mkdir migrated
    cp --sparse=always card.img ssd.img migrated

    power_on generic card=card.img nvme=ssd.img
    assert_migrated /dev/nvme0n1p2
    assert_lacks "$(guest cat /boot/extlinux/extlinux.conf)" init=
    assert_contains "$(guest cat /boot/extlinux/extlinux.conf)" "root=PARTUUID=$(partuuid ssd.img 2)"

    pull_the_plug
    cp --sparse=always migrated/*.img .
    power_on generic card=card.img
    assert_fell_back /dev/mmcblk0p2 "did not appear"
    assert_lacks "$(guest cat /boot/extlinux/extlinux.conf)" init=
}
