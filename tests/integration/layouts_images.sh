# shellcheck shell=bash
# Copies and images of a drive that has subvolumes, or a partition from --data.
. "$ROOT/tests/integration/lib/layouts.sh"

# drive_from_card [clone options]: sets card and drive.
drive_from_card() {
    pi_table card.img
    pi_trees 5e3da3da
    equip_for_btrfs
    touch tree/root/usr/sbin/{sfdisk,resize2fs}
    truncate -s 300K tree/boot/kernel8.img tree/root/home/pi/photos.bin
    mkdir -p tree/root/srv && echo one >tree/root/srv/one
    pi_format card.img
    card=$(attach card.img) drive=$(blank drive 600M)
    expect 0 bootshift clone -y "$@" "$card" "$drive"
}

test_a_directory_of_a_subvolume_leaves_its_mount_point() {
    drive_from_card --fs btrfs
    local new
    new=$(blank new 700M)
    expect 0 bootshift clone -y --data /srv --root-size 300M "$drive" "$new"
    assert_same_system "$drive" "$new"
}
