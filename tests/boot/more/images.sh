# shellcheck shell=bash
# A shrunk, compressed image for a second board, written with dd, and started with its original attached.
. "$ROOT/tests/boot/lib/lab.sh"

test_a_second_board_grows_once_and_shares_nothing() {
    system_tree arm64
    mkdir -p root/etc/ssh
    ssh-keygen -q -t ed25519 -N '' -f root/etc/ssh/ssh_host_ed25519_key
    mv root/boot/* boot
    extlinux_conf boot "" PARTUUID=5e3da3da-02
    two_partition_card card.img /boot
    expect 0 bootshift clone -y card.img second.img.zst --shrink --hostname shed
    truncate -s 2G ssd.img
    zstd -dc second.img.zst | dd of=ssd.img bs=1M conv=notrunc,sparse status=none
    echo "image: $(stat -c %s second.img.zst) bytes; root: $(partition_size ssd.img 2) of $(partition_size card.img 2)" >&2

    # U-Boot tries the card reader before NVMe.
    power_on generic card=ssd.img nvme=card.img
    assert_booted_cleanly
    assert_mounted / /dev/mmcblk0p2
    assert_mounted /boot /dev/mmcblk0p1
    assert_equal "$(guest uname -n)" shed
    assert_differ "$(guest cat /etc/machine-id)" "$(read_file card.img 2 /etc/machine-id)"
    assert_differ "$(guest cut -d' ' -f2 /etc/ssh/ssh_host_ed25519_key.pub)" "$(cut -d' ' -f2 root/etc/ssh/ssh_host_ed25519_key.pub)"
    power_off
    assert_equal $(($(partition_start ssd.img 2) + $(partition_size ssd.img 2))) $((2 << 30)) "root's end"
    assert_fills_partition ssd.img 2
    assert_no_file ssd.img 2 /etc/systemd/system/bootshift-grow.service /usr/local/lib/bootshift/grow
}
