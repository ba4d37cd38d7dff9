# shellcheck shell=bash
# The health log of QEMU's NVMe drives, through a real kernel.
. "$ROOT/tests/boot/lib/lived_in.sh"

# Beside the home server's own disks, a drive whose warning says that it is no longer reliable.
board_with_failing_drive() {
    board_home_server "$@"
    QEMU+=(-drive "if=none,id=failing,format=raw,file=failing.img"
        -device "nvme,serial=failing,drive=failing,smart_critical_warning=4")
}

test_a_failing_nvme_drive_is_named_and_refused() {
    local failing sound
    make_lived_in_card card.img
    sed -i '/append/s/$/ systemd.unit=sysinit.target/' root/boot/extlinux/extlinux.conf
    make_ext4 card.img 1 root -L rootfs -U "$ROOT_UUID"
    truncate -s 1G nvme.img
    truncate -s 2G failing.img
    power_on with_failing_drive card=card.img nvme=nvme.img
    expect 0 guest bootshift status --json --capture /run/board.tar.gz
    failing=$(result '.drives[] | select(.size == 2147483648) | .name')
    sound=$(result '.drives[] | select(.bus == "nvme" and .size == 1073741824) | .name')
    assert_json ".drives[] | select(.name == \"$failing\") | .health.condition == \"failing\""
    assert_json ".drives[] | select(.name == \"$sound\") | .health | .condition == \"good\" and .celsius == 50 and .resets == 0"
    result '[.drives[].health]' >health.json
    guest cat /run/board.tar.gz | tar -xz --one-top-level=board
    expect 0 bootshift status --json --sysroot board
    result '[.drives[].health]' | diff health.json -

    expect 3 guest bootshift clone --yes /dev/mmcblk0 "/dev/$failing"
    assert_said 'it is no longer reliable'
    assert_no_table failing.img
    expect 0 guest bootshift clone --dry-run /dev/mmcblk0 "/dev/$failing" --allow failing-target

    guest sh -c "echo '<3>I/O error, dev $sound, sector 0' >/dev/kmsg"
    expect 0 guest bootshift status
    assert_said "$sound's health is good"
    assert_lacks "$(cat out err)" 'I/O error'
}
