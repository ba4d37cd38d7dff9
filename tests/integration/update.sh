# shellcheck shell=bash
# clone --update leaves yesterday's copy or today's, whatever the room and wherever it stops.

# in_root DISK COMMAND: runs that shell command at the top of partition 2.
in_root() {
    mount_partition "$1" 2 root
    (cd root && eval "$2")
    umount root
}

stored_bytes() { echo $(($(stat -c %b "$1") * 512)); }

# sim_pair with a spare and yesterday.img, the card that it is a copy of.
make_spare() {
    expect 0 bootshift clone -y card.img drive.img
    cp --sparse=always card.img yesterday.img
    sim_pair
}

# A failure after new data has gone onto the spare, a pull after its table was hidden, and a nightly image.
assert_updates_safely() {
    local offset
    cp -a tree/root/. top
    head -c 20M /dev/urandom >top/home/pi/old
    umount top
    losetup -d "$CARD"
    wait_until 10 has_no_loop_on card.img
    truncate -s 600M drive.img
    make_spare
    in_root "$CARD" 'rm home/pi/old; head -c 12M /dev/urandom >home/pi/new; echo NEEDLE-IN-A-FILE | dd of=home/pi/photos.bin bs=4K seek=99 conv=notrunc status=none'
    offset=$(grep -m 1 -abo NEEDLE-IN-A-FILE card.img | cut -d: -f1)
    echo today | mcopy -i "$CARD@@4M" - ::/usercfg.txt
    blockdev --flushbufs "$CARD"
    sim bad card "$offset" 512
    expect 1 bootshift clone -y --update "$CARD" "$DRIVE"
    assert_said 'still holds its earlier copy'
    sim heal
    assert_same_files yesterday.img drive.img 2

    pull_drive_at Putting
    (($(stored_bytes rehearsed.img) < $(stored_bytes drive.img) - (15 << 20))) || fail "the image kept the room of a deleted file"
    assert_same_files card.img rehearsed.img 2
    sim gone card
    expect 0 bootshift clone -y --update "$DRIVE"
    sim heal
    assert_same_files card.img drive.img 1
    assert_same_files card.img drive.img 2
    expect 0 bootshift verify "$DRIVE"
}

test_ext4() {
    other_root_card ext4 mkfs.ext4 -q
    assert_updates_safely
}

test_xfs() {
    other_root_card xfs mkfs.xfs -q
    assert_updates_safely
}

test_btrfs() {
    other_root_card btrfs mkfs.btrfs -q
    assert_updates_safely
}

# A boot partition too small to lend the update its free blocks.
make_tight_card() {
    make_disk card.img "$1" <<<$'label: dos\nlabel-id: 0x5e3da3da\nstart=8192, size=4M, type=c\nstart=16384, type=83'
    pi_trees 5e3da3da
    truncate -s 300K tree/boot/kernel8.img tree/root/home/pi/photos.bin
    head -c "$2" /dev/urandom >tree/root/var/log/large
    pi_format card.img
}

test_log_that_grows_into_most_of_the_room() {
    make_tight_card 250M 60M
    make_spare
    in_root "$CARD" 'head -c 100M /dev/urandom >>var/log/large'
    expect 0 bootshift clone -qy --update "$CARD" "$DRIVE"
    assert_same_files card.img drive.img 2
}

test_no_room_for_old_and_new() {
    make_tight_card 64M 32M
    make_spare
    in_root "$CARD" 'echo patched | dd of=var/log/large bs=4K seek=99 conv=notrunc status=none'
    expect 0 bootshift clone -qy --update "$CARD" "$DRIVE"
    assert_equal "$(cat out err)" "" "the output for a small change to a file that fits only once"
    cp --sparse=always card.img yesterday.img

    # How much of a file has changed shows only as it is read.
    in_root "$CARD" 'dd if=/dev/urandom of=var/log/large bs=1M count=32 conv=notrunc status=none'
    expect 1 bootshift clone -qy --update "$CARD" "$DRIVE"
    assert_said '--allow in-place'
    assert_same_files yesterday.img drive.img 2
    expect 0 bootshift clone -y --update --allow in-place "$CARD" "$DRIVE"
    assert_said 'is made in place'
    assert_same_files card.img drive.img 2

    in_root "$CARD" 'cp var/log/large ../large; touch var/log/other; rm var/log/large; cp ../large var/log/other'
    refused '--allow in-place' drive.img clone -qy --update "$CARD" "$DRIVE"
    expect 0 bootshift clone -y --update --allow in-place "$CARD" "$DRIVE"
    assert_same_files card.img drive.img 2
}

test_kernel_without_fuse() {
    make_tight_card 64M 1M
    expect 0 bootshift clone -y card.img drive.img
    in_root card.img 'echo today >home/pi/new'
    mount --bind -o nodev /dev/null /dev/fuse
    defer umount /dev/fuse
    mount -o remount,bind,nodev /dev/fuse
    refused '--allow in-place' drive.img clone -qy --update card.img drive.img
    expect 0 bootshift clone -qy --update --allow in-place card.img drive.img
    assert_same_files card.img drive.img 2
}

test_shrunk_image_survives_a_bad_sector_and_a_full_share() {
    make_tight_card 250M 30M
    mount_at tmpfs share -t tmpfs -o size=56M
    expect 0 bootshift clone -qy --shrink --update card.img share/backup.img
    cp --sparse=always card.img yesterday.img
    sim_start card=card.img
    CARD=$(sim_attach card)
    local size block
    size=$(stat -c %s share/backup.img)
    in_root "$CARD" 'head -c 8K /dev/urandom | dd of=var/log/large bs=4K seek=9 conv=notrunc status=none'
    block=$(debugfs -R 'bmap /var/log/large 7000' "card.img?offset=$(partition_start card.img 2)")
    sim bad card $(($(partition_start card.img 2) + block * 4096)) 512
    expect 1 bootshift clone -qy --shrink --update "$CARD" share/backup.img
    assert_same_files yesterday.img share/backup.img 2 --exclude 'bootshift*'
    sim heal

    # The image must be enlarged too, and stays as it was.
    in_root "$CARD" 'dd if=/dev/urandom of=var/log/large bs=1M count=30 conv=notrunc status=none; head -c 40M /dev/urandom >var/log/more'
    mount -o remount,size=85M share
    expect 1 bootshift clone -qy --shrink --update "$CARD" share/backup.img
    assert_said 'No space left'
    assert_equal "$(stat -c %s share/backup.img) $(echo share/backup*)" "$size share/backup.img"
    assert_same_files yesterday.img share/backup.img 2 --exclude 'bootshift*'
    mount -o remount,size=250M share
    expect 0 bootshift clone -y --shrink --update "$CARD" share/backup.img
    assert_said outgrown
    assert_same_files card.img share/backup.img 2 --exclude 'bootshift*'
}

test_killed_update_of_an_image_is_finished_from_the_file_beside_it() {
    make_tight_card 64M 1M
    expect 0 bootshift clone -y card.img drive.img
    in_root card.img 'echo today >home/pi/new'
    cp drive.img rehearsed.img
    expect 0 bootshift clone -y --update card.img rehearsed.img
    sim_start card=card.img
    (
        sim after-lines "$(grep -n ^Putting err | cut -d: -f1)" kill "$BASHPID"
        exec "$BOOTSHIFT" --state-dir state clone -y --update card.img drive.img 2>sim/log
    ) && fail "the update was not killed"
    assert_no_table drive.img
    cp drive.img parted.img
    expect 4 bootshift clone -y --update parted.img
    assert_said 'parted.img.bootshift-update, which holds the rest'
    expect 0 bootshift clone -y --update card.img parted.img
    assert_same_files card.img parted.img 2

    expect 0 bootshift clone -y --update drive.img
    assert_equal "$(echo drive.img*)" drive.img "the files that are left"
    assert_same_files card.img drive.img 2
}

test_spare_that_was_pulled_while_mounted() {
    make_tight_card 64M 1M
    expect 0 bootshift clone -y card.img booted.img
    mount_partition booted.img 2 root
    head -c 4M /dev/urandom >root/var/log/only-in-the-journal
    sync root/var/log/only-in-the-journal
    cp booted.img drive.img
    umount root
    in_root card.img 'head -c 9M /dev/urandom >home/pi/new'
    sim_pair
    expect 0 bootshift clone -y --update --allow newer-target "$CARD" "$DRIVE"
    assert_same_files card.img drive.img 2
}

test_spare_of_a_root_only_drive_is_finished_without_it() {
    make_pi_card original.img
    make_board rpi4
    expect 0 on_board migrate -y --no-bench --mode root-only --from original.img card.img
    attach original.img >/dev/null
    truncate -s 256M drive.img
    sim_pair
    expect 0 bootshift clone -y "$CARD" "$DRIVE"
    assert_said 'boots alone'
    in_root "$CARD" 'echo today >home/pi/new'
    pull_drive_at Putting
    sim gone card
    expect 0 bootshift clone -y --update "$DRIVE"
    sim heal
    assert_pi_copy card.img drive.img
    assert_equal "$(read_file drive.img 2 /home/pi/new)" today
    mcopy -oi original.img@@4M - ::/kernel8.img </dev/null
    expect 3 bootshift clone -y --update "$CARD" "$DRIVE"
    assert_said '/kernel8.img is empty'
}

# The sample was pulled just after its table was hidden. Its source had gained a file on each partition.
test_update_that_an_earlier_release_staged() {
    xz -dc "$ROOT/tests/formats/staged-update-1.img.xz" >drive.img
    assert_no_table drive.img
    expect 0 bootshift clone -y --update drive.img
    assert_equal "$(read_file drive.img 1 /usercfg.txt) $(read_file drive.img 2 /home/pi/new)" 'today today'
    assert_contains "$(read_file drive.img 1 /cmdline.txt)" " root=PARTUUID=$(partuuid drive.img 2) "
    assert_clean drive.img 1
    assert_clean drive.img 2
    expect 0 bootshift verify drive.img
}
