# shellcheck shell=bash
# Roots on btrfs and XFS. F2FS and a mounted FAT need another kernel: see tests/boot.

xfs_features() { xfs_db -r -c version "$1"; }

test_xfs_busy_then_offline() {
    other_root_card xfs mkfs.xfs -q -m reflink=0,bigtime=0
    cp -a tree/root/. top
    add_awkward_files top
    start_writer top/var/lib/busy
    expect 0 bootshift clone -yJ "$CARD" drive.img
    assert_json '.consistency == "files"'
    stop_writer
    umount top
    mount_partition drive.img 2 copy
    assert_one_instant copy/var/lib/busy
    umount copy
    assert_clean drive.img 2

    expect 0 bootshift clone -y --update --allow newer-target "$CARD" drive.img
    assert_same_files "$CARD" drive.img 2
    local drive
    drive=$(attach drive.img)
    assert_equal "$(xfs_features "${drive}p2")" "$(xfs_features "${CARD}p2")"
    assert_differ "$(fs_tag drive.img 2 UUID)" "$(fs_tag card.img 2 UUID)"
    expect 0 bootshift verify "$drive"
}

# check_later_rounds [COMMANDS]: the card changes after the first round, as a service is stopped.
check_later_rounds() {
    cp -a tree/root/. top
    mkdir -p bin top/srv/{quiet,a/b/c,old}
    tee top/srv/{quiet/file,a/b/c/{edited,private,replaced},old/gone} <<<old >/dev/null
    cat >bin/systemctl <<EOF
#!/bin/sh -e
[ "\$1" = stop ] || exit 0
cd "$WORK/top/srv"
echo new >a/b/c/edited
chmod 600 a/b/c/private
rm -r old a/b/c/replaced
ln -s edited a/b/c/replaced
mkdir -p new/deep
ln a/b/c/edited new/deep/link
mv a/b new/moved
${1:-}
EOF
    chmod +x bin/systemctl
    # A change within the last second would be looked at again in any case.
    sleep 1.1
    PATH=$WORK/bin:$PATH expect 0 noting_listings "$BOOTSHIFT" --state-dir state clone -y --stop db "$CARD" drive.img
    mount_partition drive.img 2 copy ro
    assert_equal "$(cat copy/srv/new/deep/link)" new
    assert_same_tree top/srv copy/srv
    assert_equal "$(times_listed quiet)" 1 "the readings of a directory that did not change"
}

test_xfs_is_not_walked_again_for_its_changes() {
    other_root_card xfs mkfs.xfs -q
    check_later_rounds
}

test_btrfs_is_not_walked_again_for_its_changes() {
    other_root_card btrfs mkfs.btrfs -q
    local name
    mkdir top/srv
    for name in edited sealed deleted; do
        btrfs -q subvolume create top/srv/$name
        echo old >top/srv/$name/file
    done
    check_later_rounds 'echo new >edited/file; btrfs property set sealed ro true
        btrfs subvolume delete deleted; btrfs subvolume snapshot edited snapshot'
    assert_equal "$(btrfs property get copy/srv/sealed ro)" ro=true
}

test_xfs_with_a_dirty_log_is_copied_with_it() {
    other_root_card xfs mkfs.xfs -q
    cp -a tree/root/. top
    xfs_io -x -c syncfs -c 'shutdown -f' top
    umount top
    local before
    before=$(digest "$CARD")
    expect 0 bootshift clone -y "$CARD" drive.img
    assert_said 'not cleanly unmounted'
    assert_equal "$(digest "$CARD")" "$before" "the card"
    mount_partition drive.img 2 copy ro
    cmp copy/home/pi/photos.bin tree/root/home/pi/photos.bin
}

test_a_nearly_full_xfs_spare_takes_the_next_update() {
    other_root_card xfs mkfs.xfs -q
    cp -a tree/root/. top
    umount top
    expect 0 bootshift clone -y --no-grow "$CARD" drive.img
    mount_at "${CARD}p2" top
    fallocate -l "$(($(df -m --output=avail top | tail -n 1) - 8))M" top/large
    umount top
    expect 0 bootshift clone -y --update "$CARD" drive.img
    expect 0 bootshift clone -y --update "$CARD" drive.img
}

test_btrfs_with_a_file_only_in_its_log_is_copied_with_it() {
    other_root_card btrfs mkfs.btrfs -q
    cp -a tree/root/. top
    # No commit may empty the log, or run beside the copy.
    mount -o remount,commit=3600 top
    sync -f top
    echo late | dd of=top/late conv=fsync status=none
    cp --sparse=always card.img pulled.img
    umount top
    local before
    before=$(digest pulled.img)
    expect 0 bootshift clone -n --rescue pulled.img drive.img
    assert_said 'lacks its last writes'
    expect 0 bootshift clone -y pulled.img drive.img
    assert_equal "$(digest pulled.img)" "$before" "the card"
    mount_partition drive.img 2 copy
    assert_equal "$(cat copy/late)" late
}

btrfs_card() {
    other_root_card btrfs mkfs.btrfs -q -O ^no-holes --csum xxhash
    local subvolume
    for subvolume in @ @home; do
        btrfs -q subvolume create "top/$subvolume"
    done
    sed -i 's/defaults,noatime/subvol=@/' tree/root/etc/fstab
    cp -a tree/root/. top/@
    btrfs -q subvolume create 'top/@/var/lib/nested one'
    echo inside >'top/@/var/lib/nested one/file'
    add_awkward_files top/@home
    btrfs -q subvolume snapshot -r top/@home top/old-home
    btrfs -q subvolume set-default top/@
}

subvolume_paths() { btrfs subvolume list "$@" | sed 's/.* path //' | sort | paste -sd,; }

test_btrfs_keeps_subvolumes() {
    btrfs_card
    mount_at "${CARD}p2" root -o subvol=@
    umount top
    start_writer root/var/lib/busy
    expect 0 bootshift clone -yJ "$CARD" drive.img
    assert_json '.consistency == "snapshot"'
    stop_writer
    assert_clean drive.img 2
    assert_differ "$(fs_tag drive.img 2 UUID)" "$(fs_tag card.img 2 UUID)"
    mount_at "${CARD}p2" top -o subvolid=5
    mount_partition drive.img 2 copy subvolid=5
    assert_equal "$(subvolume_paths copy)" '@,@/var/lib/nested one,@home,old-home'
    assert_equal "$(subvolume_paths top)" "$(subvolume_paths copy)" "the source's subvolumes"
    assert_equal "$(subvolume_paths -r copy)" old-home
    assert_contains "$(btrfs subvolume get-default copy)" 'path @'
    assert_contains "$(cat copy/@/etc/fstab)" "$(partuuid drive.img 2)"
    assert_one_instant copy/@/var/lib/busy
    assert_same_tree top/@ copy/@ --exclude /var/lib/busy
    assert_same_tree top/@home copy/@home
    assert_same_tree top/old-home copy/old-home
    umount copy

    btrfs -q subvolume delete top/old-home
    echo new >top/@home/new
    umount top root
    expect 0 bootshift clone -y --update --allow newer-target "$CARD" drive.img
    mount_partition drive.img 2 copy subvolid=5,ro
    assert_equal "$(subvolume_paths copy) $(cat copy/@home/new)" '@,@/var/lib/nested one,@home new'
    assert_contains "$(btrfs inspect-internal dump-super "$(findmnt -nvo SOURCE copy)")" xxhash
}

used_mib() { df -m --output=used "$1" | tail -n 1; }

test_btrfs_keeps_compression_and_shared_data() {
    btrfs_card
    mount -o remount,compress=zlib top
    yes 'this compresses well' | head -c 500M >top/@/text || true
    head -c 20M /dev/urandom >top/@/noise
    local number
    for number in 1 2 3; do
        btrfs -q subvolume snapshot -r top/@ "top/snapshot$number"
        echo "$number" | dd of=top/@/noise bs=1M seek="$number" conv=notrunc status=none
    done
    umount top
    truncate -s 450M drive.img
    expect 0 bootshift clone -y "$CARD" drive.img
    mount_at "${CARD}p2" top -o subvolid=5
    btrfs -q subvolume snapshot -r top/@ top/tonight
    btrfs -q subvolume delete top/snapshot1
    expect 0 bootshift clone -yJ --update "$CARD" drive.img
    assert_json '.bytes_written < 1e6'
    mount_partition drive.img 2 copy subvolid=5,ro
    (($(used_mib copy) < $(used_mib top) + 15)) || fail "the copy takes $(used_mib copy) MiB, the source $(used_mib top)"
    assert_equal "$(subvolume_paths -r copy)" "$(subvolume_paths -r top)"
    assert_same_tree top copy --exclude fstab --exclude text --exclude '/[st]*/var/lib/nested one'
    cmp top/tonight/text copy/tonight/text
}

test_btrfs_with_an_active_swap_file() {
    btrfs_card
    touch top/@/swap
    chattr +C top/@/swap
    fallocate -l 32M top/@/swap
    chmod 600 top/@/swap
    mkswap -q top/@/swap
    swapon top/@/swap
    defer swapoff "$WORK/top/@/swap"
    expect 0 bootshift clone -yJ "$CARD" drive.img
    assert_json '.bytes_read < 30e6'
    mount_partition drive.img 2 copy subvolid=5
    assert_contains "$(lsattr -l copy/@/swap)" No_COW
    swapon copy/@/swap
    swapoff copy/@/swap
}

test_xfs_keeps_projects_and_shared_data() {
    other_root_card xfs mkfs.xfs -q -m reflink=1
    cp -a tree/root/. top
    xfs_io -c 'chproj -R 42' -c 'chattr +P' top/home
    cp --reflink=always top/home/pi/photos.bin top/home/again
    expect 0 bootshift clone -y "$CARD" drive.img
    echo new >top/home/pi/new
    expect 0 bootshift clone -y --update "$CARD" drive.img
    mount_partition drive.img 2 copy ro
    assert_equal "$(cd copy && lsattr -pR home | sort)" "$(cd top && lsattr -pR home | sort)"
    assert_contains "$(filefrag -v copy/home/again)" shared
    assert_same_tree top copy
}

test_filesystem_larger_than_its_partition() {
    other_root_card xfs mkfs.xfs -q
    cp -a tree/root/. top
    umount top
    sfdisk -q --no-tell-kernel -N 2 card.img <<<',400M'
    refused 'larger than the partition' drive.img clone -y card.img drive.img
}

test_each_kind_is_made_without_a_model() {
    local type uuid
    for type in ext4 xfs btrfs vfat; do
        uuid=$(</proc/sys/kernel/random/uuid)
        [ "$type" != vfat ] || uuid=1234-ABCD
        truncate -s 320M "$type.img"
        expect 0 "$BUILD/tests/drivers/make_filesystem" "$type.img" "$type" "$uuid"
        assert_equal "$(blkid -p -o export "$type.img" | grep -E '^(LABEL|UUID|TYPE)=' | sort | paste -sd' ')" \
            "LABEL=MADE TYPE=$type UUID=$uuid"
    done
}
