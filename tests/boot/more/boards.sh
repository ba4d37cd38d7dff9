# shellcheck shell=bash
# Full mode on QEMU's models of real boards.
. "$ROOT/tests/boot/lib/lab.sh"

# The copy goes into the card slot, where only the loader in its own gap can start it.
test_orange_pi_copy_boots_through_its_own_loader() {
    make_armbian_card card.img
    truncate -s 1G copy.img
    power_on orange_pi_pc card=card.img usb=copy.img
    # The built-in profile keeps this board's kernel on the card. This one is an owner's, who knows better.
    guest sh -c 'mkdir -p /etc/bootshift/boards && printf "%s\n" "$@" >/etc/bootshift/boards/orangepi-pc.ini' sh \
        '[board]' 'name = Orange Pi PC' 'compatible = xunlong,orangepi-pc' 'buses = usb' \
        '[boot]' 'method = u-boot' 'full = usb'
    migrate_while_writing /dev/sda full --mode full --allow unseen-loader --no-bench
    power_off

    power_on orange_pi_pc card=copy.img
    assert_contains "$(console)" "U-Boot SPL"
    assert_equal "$(guest findmnt -no UUID /)" "$(fs_tag copy.img 1 UUID)" "the root's UUID"
    assert_differ "$(fs_tag copy.img 1 UUID)" "$ROOT_UUID"
    assert_migrated /dev/mmcblk0p1
}

test_raspberry_pi_3_boots_from_usb_alone() {
    make_raspios_card card.img
    truncate -s 1G ssd.img
    power_on raspberry_pi_3 card=card.img usb=ssd.img
    migrate_while_writing /dev/sda full --no-bench
    assert_sense_buffers_intact
    power_off
    assert_clean ssd.img 1
    assert_clean ssd.img 2

    power_on raspberry_pi_3 usb=ssd.img
    assert_contains "$(guest cat /proc/cmdline)" "root=PARTUUID=$(disk_id ssd.img)-02 "
    assert_migrated /dev/sda2
    assert_mounted /boot/firmware /dev/sda1
}
