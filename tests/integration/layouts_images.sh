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

test_a_shrunk_image_keeps_room_in_root_and_its_data_partition_grows() {
    drive_from_card --data /srv --root-size 200M
    expect 0 bootshift clone -Jy --update --shrink "$drive" small.img
    assert_json '.target.size < 350 * 1048576 and all(.notes[]; .code != "no-self-growth")'
    assert_contains "$(read_file small.img 2 /etc/systemd/system/bootshift-grow.service)" '/grow 3'

    in_system_of "$drive" sh -c 'fallocate -l 70M big; fallocate -l 70M srv/big'
    expect 0 bootshift clone -y --update "$drive" small.img
    assert_said outgrown
    assert_fills_partition small.img 3
    has_file small.img 2 /big
    has_file small.img 3 /big

    truncate -s 900M new.img
    expect 0 bootshift clone -nJ small.img new.img
    assert_json '[.plan.partitions[1, 2].size / 1048576] == [200, 632]'
    expect 0 bootshift clone -nJ --root-size 300M small.img new.img
    assert_json '[.plan.partitions[1, 2].size / 1048576] == [300, 532]'
}

test_read_only_snapshots_stay_off_an_ext4_copy_and_are_still_listed() {
    drive_from_card --fs btrfs
    in_system_of "$drive" sh -ec 'mkdir snapshots; seq 9 >gone; btrfs -q subvolume snapshot -r . snapshots/before; rm gone
        btrfs -q subvolume create locked; seq 8 >locked/file; btrfs property set locked ro true
        btrfs -q send locked | btrfs -q receive home/pi'
    expect 0 bootshift clone -Jy --update "$drive" "$card"
    assert_json 'any(.notes[]; .code == "snapshots-left" and (.message | contains("/snapshots/before and 1 more")))'
    assert_equal "$(in_system_of "$card" find snapshots locked home/pi -name file -o -name before)" locked/file
    bootshift diff --from "$card" "$drive" >out 2>err || true
    assert_said home/pi/locked/file

    in_system_of "$card" sh -c 'mkdir snapshots/before; echo new >snapshots/before/new'
    refused 'Give /snapshots/before another name' "$drive" clone -y --update "$card" "$drive"
    in_system_of "$card" mv snapshots/before snapshots/mine
    expect 0 bootshift clone -y --update "$card" "$drive"
    in_system_of "$drive" ls snapshots/{before/gone,mine/new} home/pi/locked/file
}

test_a_tiny_shrunk_image_on_btrfs_is_enlarged() {
    drive_from_card
    expect 0 bootshift clone -y --shrink --fs btrfs "$drive" small.img
    in_system_of "$drive" fallocate -l 45M srv/big
    expect 0 bootshift clone -y --update "$drive" small.img
    assert_said outgrown
}

test_a_data_partitions_lost_and_found_goes_back_only_with_files() {
    drive_from_card --data /srv --root-size 200M
    expect 0 bootshift clone -y --update "$drive" "$card"
    assert_no_file "$card" 2 /srv/lost+found
    in_system_of "$drive" sh -c 'echo found >srv/lost+found/12'
    expect 0 bootshift clone -y --update "$drive" "$card"
    assert_equal "$(read_file "$card" 2 /srv/lost+found/12)" found
}

test_an_image_that_cannot_be_enlarged_says_why() {
    make_data_disk card.img
    expect 0 bootshift clone -y --shrink card.img small.img
    mount_partition card.img 2 top
    fallocate -l 70M top/big
    refused 'Make a new image' small.img clone -y --update card.img small.img
}
