# shellcheck shell=bash
# A card that has lost its table or a superblock: called damaged, and mended on a copy.

make_gpt_card() {
    make_disk card.img 200M <<<$'label: gpt\nstart=8192, size=40M\n,'
    pi_trees 5e3da3da
    sed -i "s/5e3da3da-01/$(partuuid card.img 1)/; s/5e3da3da-02/$(partuuid card.img 2)/" tree/boot/cmdline.txt tree/root/etc/fstab
    make_fat card.img 1 tree/boot -F 32 -s 1 -n bootfs
    make_ext4 card.img 2 tree/root -L rootfs "$@"
    cp --sparse=always card.img sound.img
    truncate -s 300M drive.img
}

zero() { dd if=/dev/zero of=card.img bs="$2" count=1 seek="$1" oflag=seek_bytes conv=notrunc status=none; }

assert_called_damaged() {
    local command
    make_board rpi4
    for command in '4 verify card.img' '3 clone -y card.img new.img' '3 migrate -y --from card.img new.img' \
        '3 rollback -y --from card.img' '3 diff --from sound.img card.img' '3 mount card.img tree/root/proc' \
        '3 switch -y card.img --from sound.img' '3 tune --from card.img' '0 bench -n --destructive card.img' \
        '0 wipe -n card.img' '0 clone -n --allow newer-target sound.img card.img'; do
        # shellcheck disable=SC2086 # its words
        expect "${command%% *}" on_board ${command#* }
        assert_contains "$(cat out err | tr -s ' \n' ' ')" "$1"
        assert_lacks "$(cat out err)" 'holds no'
    done
}

# assert_rescued SOURCE
assert_rescued() {
    local before
    before=$(digest card.img)
    expect 4 bootshift clone -yJ --rescue "$1" drive.img
    assert_json '.verdict == "should-boot" and .verified'
    assert_equal "$(digest card.img)" "$before" "the card"
    assert_pi_copy sound.img drive.img
    assert_same_files sound.img drive.img 1
    assert_same_files sound.img drive.img 2
}

test_a_lost_superblock() {
    make_gpt_card
    mount_partition card.img 2 top
    echo 'newer than the backup' >top/home/pi/late
    umount top
    cp --sparse=always card.img sound.img
    destroy_superblock card.img 2
    assert_called_damaged 'partition 2 has lost the superblock'
    assert_rescued card.img
    assert_fills_partition drive.img 2
    truncate -s 150M smaller.img
    expect 4 bootshift clone -y --rescue card.img smaller.img
    assert_same_files sound.img smaller.img 2
    expect 0 bootshift clone -n --raw --keep-ids card.img exact.img
}

test_a_root_beyond_mending_is_no_success() {
    make_disk card.img 48M <<<$'label: dos\nlabel-id: 0x5e3da3da\nstart=8192, size=34M, type=c\nstart=77824, type=83'
    pi_trees 5e3da3da
    make_fat card.img 1 tree/boot
    expect 4 bootshift clone -y --rescue card.img copy.img
    assert_said 'could not be mended'
}

test_a_lost_table_boot_sector_and_descriptors() {
    make_gpt_card -b 1024
    zero 0 1M
    assert_called_damaged 'the backup GPT is whole'
    zero "$(partition_start sound.img 1)" 512
    zero "$(partition_start sound.img 2)" 8K
    assert_rescued card.img
    zero $((199 << 20)) 1M
    zero "$(partition_start sound.img 1)" 4K
    expect 4 bootshift verify card.img
    assert_said 'has no partition table'
}

test_unreadable_sectors_in_their_place() {
    make_gpt_card
    truncate -s 300M new.img
    sim_start card=card.img new=new.img
    local dying new
    dying=$(sim_attach card)
    new=$(sim_attach new)
    sim bad card 0 512
    sim bad card $(($(partition_start card.img 2) + 1024)) 512
    expect 3 bootshift clone -y "$dying" drive.img
    assert_said '--rescue'
    make_board rpi4
    add_usb_drive "$dying"
    expect 0 on_board status -J
    assert_json 'any(.notes[]; .code == "disk-damaged")'
    assert_rescued "$dying"
    # Its first sector comes from memory now, and a card that has gone must still not be copied as zeros.
    sim after-requests 1 gone card
    expect 1 bootshift clone -yJ --rescue "$dying" "$new"
    assert_json '.error.message | test("stopped answering")'
}

test_btrfs_and_an_mbr_without_a_backup() {
    other_root_card btrfs mkfs.btrfs -q
    cp -a tree/root/. top
    umount top
    dd if=/dev/zero of="${CARD}p2" bs=1M count=1 conv=fsync status=none
    expect 4 bootshift clone -yJ --rescue "$CARD" drive.img
    assert_json '.verdict == "should-boot"'
    mount_partition drive.img 2 copy ro
    cmp copy/home/pi/photos.bin tree/root/home/pi/photos.bin
    dd if=/dev/zero of="$CARD" bs=1M count=1 conv=fsync status=none
    expect 3 bootshift clone -y --rescue "$CARD" new.img
    assert_said testdisk
}
