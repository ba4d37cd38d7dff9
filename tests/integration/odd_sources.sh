# shellcheck shell=bash
# Sources with rare features, or changed in rare ways: an update gives today's copy, or is refused first.

on_card() {
    mount_partition card.img 2 root
    (cd root && "$@")
    umount root
}

tune() { tune2fs "${@:2}" "$1?offset=$(partition_start "$1" 2)" >/dev/null; }

assert_updates() {
    expect 0 bootshift clone -y --update card.img drive.img
    assert_same_files card.img drive.img 2
}

test_small_directories_inside_their_inodes() {
    make_pi_card card.img
    make_ext4 card.img 2 tree/root -O inline_data
    on_card sh -c 'mkdir -p small/inner && echo one >small/inner/one'
    expect 0 bootshift clone -y card.img drive.img
    on_card sh -c 'echo two >small/inner/two && mkdir small/new && echo three >small/new/three && rm small/inner/one'
    assert_updates
}

test_files_that_outgrow_their_inodes() {
    make_pi_card card.img
    make_ext4 card.img 2 tree/root -O inline_data
    on_card sh -c 'echo short | tee grown hollow'
    expect 0 bootshift clone -y card.img drive.img
    on_card sh -c 'seq 1000 >>grown && rm hollow && truncate -s 1M hollow'
    assert_updates
}

test_a_catch_up_finds_a_small_directory_after_a_remount() {
    make_pi_card card.img
    make_ext4 card.img 2 tree/root -O inline_data
    mount_partition card.img 2 root
    mkdir -p root/small/inner
    sync -f root
    start_follower card.img
    expect 0 bootshift clone -y card.img drive.img
    echo new >root/small/inner/new
    sync -f root
    mount -o remount root # drops the names from memory
    expect 0 file_sync run card.img drive.img
    assert_equal "$(sync_fact followed)" 2
    assert_equal "$(read_file drive.img 2 /small/inner/new)" new
}

test_a_feature_that_was_turned_on_follows_or_is_named() {
    make_pi_card card.img
    tune card.img -O ^has_journal
    expect 0 bootshift clone -y card.img drive.img
    tune card.img -O ea_inode,large_dir
    on_card setfattr -n user.large -v "$(printf %09000d 1)" etc/os-release
    assert_updates
    assert_contains "$(ext_field drive.img 2 'Filesystem features')" ea_inode

    tune card.img -O has_journal
    refused "'tune2fs -O has_journal'" drive.img clone -y --update card.img drive.img
    tune drive.img -O has_journal
    assert_updates
}

test_locked_directories_are_edited_and_stay_locked() {
    make_pi_card card.img
    on_card chattr +i etc etc/fstab .
    expect 0 bootshift clone -y card.img drive.img
    on_card sh -c 'chattr -i etc && echo new >etc/new && chattr +i etc'
    assert_updates
    assert_pi_copy card.img drive.img
    mount_partition drive.img 2 copy ro
    assert_equal "$(lsattr -ld copy copy/etc copy/etc/fstab | grep -c Immutable)" 3
}

test_preallocation_and_our_own_name_further_down() {
    make_pi_card card.img
    on_card sh -c 'mkdir -p old/.bootshift-copy && echo mine >old/.bootshift-copy/file && echo head >grows'
    expect 0 bootshift clone -y --root-size 120M card.img drive.img
    assert_equal "$(read_file drive.img 2 /old/.bootshift-copy/file)" mine
    on_card sh -c 'fallocate -l 8M grows && fallocate -l 12M home/pi/photos.bin'
    on_card sh -c 'mkdir new && mv old/.bootshift-copy new'
    assert_updates
    mount_partition drive.img 2 copy
    assert_equal "$(du -m copy/grows copy/home/pi/photos.bin | cut -f1 | paste -sd,)" 8,12
    echo later >copy/new/.bootshift-copy/only-here
    umount copy
    refused /new/.bootshift-copy drive.img clone -y --update card.img drive.img
}

test_what_a_rescue_zeroed_is_mended() {
    local start failing name=$'home/pi/two\nlines' block how
    make_pi_card card.img
    on_card dd if=/dev/urandom of="$name" bs=50K count=1 status=none
    start=$(partition_start card.img 2)
    sim_start card=card.img
    failing=$(sim_attach card)
    mount_partition card.img 2 root ro
    block=$(debugfs -R "bmap <$(stat -c %i "root/$name")> 3" "card.img?offset=$start" 2>/dev/null)
    umount root
    for how in --no-grow --root-size=100M; do
        rm -f drive.img
        sim bad card $((start + block * 4096)) 512
        expect 4 bootshift clone -yJ --rescue "$how" "$failing" drive.img
        assert_json '.damaged_files == ["partition 2: /home/pi/two\nlines"]'
        sim heal
        assert_updates
    done
}

btrfs_root_in_a_subvolume() {
    other_root_card btrfs mkfs.btrfs -q
    btrfs -q subvolume create top/@
    sed -i 's/defaults,noatime/subvol=@/' tree/root/etc/fstab
    cp -a tree/root/. top/@
    btrfs -q subvolume set-default top/@
}

test_renamed_subvolumes_and_excludes_inside_one() {
    btrfs_root_in_a_subvolume
    btrfs -q subvolume create top/@data
    btrfs -q subvolume create top/@data/inner
    btrfs -q subvolume create top/@/var/lib/nested
    echo file | tee top/@data/file top/@data/inner/file >top/@/var/lib/nested/file
    btrfs -q subvolume snapshot -r top/@data top/before
    umount top
    truncate -s 500M drive.img
    expect 3 bootshift clone -y --exclude /etc/fstab "$CARD" drive.img
    assert_said 'leaves out /etc/fstab'
    expect 3 bootshift clone -y --exclude /usr "$CARD" drive.img
    assert_said 'leaves out /sbin'
    expect 0 bootshift clone -y "$CARD" drive.img
    mount_at "${CARD}p2" top -o subvolid=5
    mv top/@data top/@renamed
    mv top/before top/earlier
    mv top/@/var/lib/nested top/@data
    umount top
    expect 0 bootshift clone -y --update "$CARD" drive.img
    mount_at "${CARD}p2" top -o subvolid=5,ro
    mount_partition drive.img 2 copy subvolid=5,ro
    assert_same_tree top copy --exclude /@/etc/fstab --exclude /earlier/inner
    assert_equal "$(btrfs subvolume list -r copy | sed 's/.* path //')" earlier
}

test_many_snapshots_of_small_files_count_in_full() {
    local number
    btrfs_root_in_a_subvolume
    mkdir top/@/small
    head -c 3M /dev/urandom | split -b 2000 -a 3 - top/@/small/
    for number in {1..30}; do
        btrfs -q subvolume snapshot -r top/@ "top/snapshot-$number"
    done
    umount top
    # The source holds 20 MiB. A copy takes 250 MiB, and some room that btrfs cannot use.
    refused 'needs at least' drive.img clone -y --root-size 260M "$CARD" drive.img
    expect 0 bootshift clone -nJ --shrink "$CARD" small.img
    assert_json '.plan.partitions[1].size > 400e6'
}

test_only_the_cards_own_subvolume_numbers_are_refused() {
    make_pi_card card.img
    on_card sh -c 'echo "UUID=0b5f3c1e-1111-4222-8333-444455556666 /mnt btrfs subvolid=256,nofail 0 0" >>etc/fstab'
    expect 0 bootshift clone -n card.img drive.img
    rm -r card.img tree
    btrfs_root_in_a_subvolume
    echo 'UUID=0b5f3c1e-1111-4222-8333-444455556666 /mnt btrfs subvolid=256,nofail 0 0' >>top/@/etc/fstab
    echo "UUID=$(fs_tag "$CARD" 2 UUID) /mnt/pool btrfs subvolid=5 0 0" >>top/@/etc/fstab
    expect 0 bootshift clone -n "$CARD" drive.img
    sed -i 's/subvol=@/subvolid=256/' top/@/etc/fstab
    expect 3 bootshift clone -n "$CARD" drive.img
    assert_said 'change subvolid=256 to subvol=@,'
}

test_deep_directories_take_little_memory() {
    make_pi_card card.img
    # Each level's own copy of its path would take 120 MiB.
    on_card perl -e 'mkdir("x" x 250) && chdir("x" x 250) || die for 1..1000'
    expect 0 env ASAN_OPTIONS="$ASAN_OPTIONS:quarantine_size_mb=1" time -f %M -o peak \
        "$BOOTSHIFT" --state-dir state clone -y --root-size 100M card.img drive.img
    (($(<peak) < 100000)) || fail "it took $(<peak) KiB"
    mount_partition drive.img 2 copy ro
    assert_equal "$(find copy -name 'xxx*' -printf . | wc -c)" 1000
}

test_an_unreadable_inode_is_named() {
    make_pi_card card.img
    expect 0 bootshift clone -y card.img drive.img
    debugfs -wR 'set_inode_field /home/pi/photos.bin checksum 0x1234' \
        "card.img?offset=$(partition_start card.img 2)" >/dev/null 2>&1
    expect 1 bootshift clone -y --update card.img drive.img
    assert_said 'cannot read /home/pi/photos.bin'
    read_file drive.img 2 /home/pi/photos.bin | cmp - tree/root/home/pi/photos.bin
}
