# shellcheck shell=bash
# Root-only mode and the trial boot: one migration of an ODROID-XU4, and what may come of it.
. "$ROOT/tests/boot/lib/lab.sh"

# Both disks as the migration left them.
rewind() {
    pull_the_plug
    cp --sparse=always migrated/*.img .
}

# edit_drive REQUEST...: debugfs on the new root.
edit_drive() {
    printf '%s\n' "$@" | debugfs -w -f - "ssd.img?offset=$(partition_start ssd.img 2)" >/dev/null
}

assert_card_is_as_before() {
    assert_equal "$(guest sh -c 'cksum /media/boot/*')" "$BOOT_FILES" "the card's boot files"
}

good_trial() {
    grep -aq bootshift_choose_root <(read_file card.img 1 /uInitrd) || fail "the fallback is not armed"
    power_on odroid_xu4 card=card.img uas=ssd.img
    assert_migrated /dev/sda2
    assert_mounted /media/boot /dev/mmcblk0p1
    assert_contains "$(guest sh -c 'readlink -f /sys/block/sda/device/../../../driver')" /uas
    power_off
    # The trial is over. The drivers stay, and so does the way back to the card's root, for the day that the drive dies.
    assert_no_file ssd.img 2 /etc/bootshift/on-trial
    read_file card.img 1 /uInitrd >uInitrd
    grep -aq uas.ko uInitrd || fail "the initramfs has lost its drivers"
    grep -aq bootshift_choose_root uInitrd || fail "the initramfs has lost its fallback"
}

drive_missing() {
    power_on odroid_xu4 card=card.img
    assert_fell_back /dev/mmcblk0p2 "the drive did not appear"
    assert_card_is_as_before
}

# The root mounts and has an init, which dies at once: only a reset can help.
root_broken() {
    edit_drive 'cd /usr/lib/systemd' 'rm systemd' 'write root/usr/bin/false systemd'
    power_on odroid_xu4 card=card.img uas=ssd.img
    assert_equal "$RESETS" 1 "resets"
    assert_fell_back /dev/mmcblk0p2 "the new root did not finish starting"
    assert_card_is_as_before
}

# The control: other tools' commonest failure, a board that comes up on the wrong disk, must not pass.
wrong_root() {
    mcopy -oi "card.img@@$(partition_start card.img 1)" boot/boot.ini ::/
    power_on odroid_xu4 card=card.img uas=ssd.img
    if (assert_migrated /dev/sda2); then fail "a boot of the wrong root passed"; fi
    assert_fell_back /dev/mmcblk0p2 "the board did not start from the drive"
}

test_odroid_xu4_moves_its_root_or_falls_back() {
    local outcome
    make_hardkernel_card card.img
    truncate -s 1G ssd.img
    power_on odroid_xu4 card=card.img uas=ssd.img
    BOOT_FILES=$(guest sh -c 'cksum /media/boot/*')
    migrate_while_writing /dev/sda root-only
    assert_json '.switch.trial == "initramfs"'
    assert_equal "$(guest cat /sys/block/sda/queue/optimal_io_size)" 33553920
    assert_equal $((($(partition_start ssd.img 2) | $(partition_size ssd.img 2)) % 1048576)) 0 "the root's misalignment"
    power_off
    mkdir migrated
    cp --sparse=always card.img ssd.img migrated

    for outcome in good_trial drive_missing root_broken wrong_root; do
        echo "$outcome:" >&2
        rewind
        "$outcome"
    done
}
