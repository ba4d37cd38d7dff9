# shellcheck shell=bash
# Full mode: the drive holds everything, and the card may come out.
. "$ROOT/tests/boot/lib/lab.sh"

boot_files() { guest sh -c 'find /boot /etc/fstab /etc/kernel -type f | sort | xargs cksum'; }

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
