# shellcheck shell=bash
# Full mode: the drive holds everything, and the card may come out.
. "$ROOT/tests/boot/lib/lab.sh"

boot_files() { guest sh -c 'find /boot /etc/fstab /etc/kernel -type f | sort | xargs cksum'; }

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

test_rock_pi_4_moves_to_nvme_and_back() {
    local files drive
    make_radxa_card card.img
    truncate -s 1G nvme.img
    power_on rock_pi_4 card=card.img nvme=nvme.img
    files=$(boot_files)
    migrate_while_writing /dev/nvme0n1 full
    assert_json '.switch.trial == "initramfs"'
    cmp -i 32768 -n 200000 card.img nvme.img

    restart
    assert_contains "$(console)" "trial boot of the new root"
    assert_migrated /dev/nvme0n1p1
    assert_contains "$(login_message)" "The trial boot succeeded"
    expect 0 guest bootshift report
    assert_said "after: QEMU NVMe Ctrl"
    power_off

    power_on rock_pi_4 nvme=nvme.img
    assert_migrated /dev/nvme0n1p1
    power_off

    # With the card back in, the drive still wins, and no longer on trial.
    power_on rock_pi_4 card=card.img nvme=nvme.img
    assert_mounted / /dev/nvme0n1p1
    assert_lacks "$(console)" "trial boot"
    await_first_boot
    expect 3 guest bootshift wipe /dev/nvme0n1 --yes
    expect 0 guest bootshift rollback --yes

    restart
    assert_mounted / /dev/mmcblk0p1
    await_first_boot
    assert_equal "$(boot_files)" "$files" "the card's boot files"
    drive=$(digest nvme.img)
    expect 0 guest bootshift wipe /dev/nvme0n1 --yes --backup /srv/nvme.backup
    assert_no_table nvme.img
    expect 0 guest bootshift wipe /dev/nvme0n1 --yes --restore /srv/nvme.backup
    assert_equal "$(digest nvme.img)" "$drive" "the restored drive"
    assert_clean nvme.img 1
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
