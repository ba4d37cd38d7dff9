# shellcheck shell=bash
# Images: shrunk, compressed, updated, and restored.

GROW_UNIT=/etc/systemd/system/bootshift-grow.service

# A card whose system has what it needs to grow itself.
make_growing_card() {
    make_disk card.img 256M <<<$'label: dos\nlabel-id: 0x5e3da3da\nstart=2048, size=8M, type=c\ntype=83'
    pi_trees 5e3da3da
    truncate -s 300K tree/boot/kernel8.img tree/root/home/pi/photos.bin
    touch tree/root/usr/sbin/{sfdisk,resize2fs}
    pi_format card.img
}

test_shrunk_image_is_small_and_fills_its_target() {
    make_growing_card
    mount_partition card.img 2 top
    expect 0 bootshift clone -yJ card.img small.img --shrink
    assert_json ".target.size == $(stat -c %s small.img) and .target.size < 96 * 1048576"
    assert_pi_copy card.img small.img
    assert_contains "$(read_file small.img 2 $GROW_UNIT)" '/grow 2'
    truncate -s 600M drive.img
    expect 0 bootshift clone -y small.img drive.img
    assert_equal $(($(partition_start drive.img 2) + $(partition_size drive.img 2))) $((600 << 20)) "root's end"
    assert_fills_partition drive.img 2
    assert_no_file drive.img 2 $GROW_UNIT
    read_file drive.img 2 /home/pi/photos.bin | cmp - tree/root/home/pi/photos.bin
    expect 2 bootshift clone -y card.img "$(attach drive.img)" --shrink
    expect 2 bootshift clone -y card.img -
}

test_gpt_shrinks_and_says_when_it_cannot_grow() {
    make_disk card.img 400M <<<$'label: gpt\nstart=8192, size=64M\n,'
    pi_trees 5e3da3da
    sed -i "s/5e3da3da-01/$(partuuid card.img 1)/; s/5e3da3da-02/$(partuuid card.img 2)/" tree/boot/cmdline.txt tree/root/etc/fstab
    pi_format card.img
    : >small.img
    expect 0 bootshift clone -y card.img small.img --shrink
    assert_said 'lacks sfdisk'
    assert_pi_copy card.img small.img
    mount_partition card.img 2 top
    fallocate -l 90M top/more
    expect 0 bootshift clone -y --update card.img small.img
    assert_said outgrown
    assert_pi_copy card.img small.img
}

# assert_compression ENDING PROGRAM
assert_compression() {
    local name=backup.img.$1 size
    make_growing_card
    echo earlier >"$name"
    expect 0 bootshift clone -y card.img "$name" --shrink
    assert_equal "$(echo backup*)" "$name" "the files that are left"
    expect 0 bootshift verify -J "$name"
    assert_json '.verdict == "should-boot" and .data != null'
    "$2" -dc "$name" >plain.img
    assert_pi_copy card.img plain.img
    # As parallel compressors write it: one stream after another.
    { head -c 5000000 plain.img | "$2" -1; tail -c +5000001 plain.img | "$2" -1; } >"vendor.img.$1"
    truncate -s 300M drive.img
    size=$(stat -c %s "$name")
    head -c $((size - 3)) "$name" >"short.$1"
    refused 'cut short' drive.img clone -y "short.$1" drive.img
    printf damage | dd of="$name" bs=1 seek=$((size / 2)) conv=notrunc status=none
    refused 'cannot unpack' drive.img clone -y "$name" drive.img
    refused 'cannot unpack' "$name" verify "$name"
    expect 0 bootshift clone -y "vendor.img.$1" drive.img
    assert_pi_copy plain.img drive.img
    read_file drive.img 2 /home/pi/photos.bin | cmp - tree/root/home/pi/photos.bin
}

test_gzip_both_ways() { assert_compression gz gzip; }
test_xz_both_ways() { assert_compression xz xz; }
test_zstd_both_ways() { assert_compression zst zstd; }

test_room_for_scratch_copies_is_checked() {
    make_pi_card card.img
    mount_at tmpfs tight -t tmpfs -o size=16M
    expect 3 bootshift clone -y card.img tight/backup.img.zst
    assert_said 'both must fit'
    zstd -q card.img
    mount -o remount,size=4M tight
    TMPDIR=tight expect 3 bootshift clone -y card.img.zst drive.img --exclude /home
    assert_said 'no room to unpack'
    assert_equal "$(ls -A tight; echo drive*)" 'drive*' "what is left"
}

test_update_creates_and_enlarges() {
    make_growing_card
    mount_partition card.img 2 top
    expect 0 bootshift clone -qy --update --shrink card.img backup.img
    local size id
    size=$(stat -c %s backup.img) id=$(disk_id backup.img)
    expect 0 bootshift clone -qy --update --shrink card.img backup.img
    assert_equal "$(stat -c %s backup.img)" "$size" "the size, with the same data"
    head -c 90M /dev/urandom >top/home/pi/film
    expect 0 bootshift clone -n --update card.img backup.img
    assert_equal "$(stat -c %s backup.img)" "$size" "the size after a dry run"
    expect 0 bootshift clone -qy --update card.img backup.img
    assert_equal "$(disk_id backup.img)" "$id"
    assert_clean backup.img 2
    assert_fills_partition backup.img 2
    read_file backup.img 2 /home/pi/film | cmp - top/home/pi/film
    has_file backup.img 2 $GROW_UNIT
    expect 0 bootshift verify backup.img
}

test_update_enlarges_an_image_that_is_out_of_inodes() {
    make_growing_card
    truncate -s 2G large.img
    expect 0 bootshift clone -qy card.img large.img
    mount_partition large.img 2 top
    expect 0 bootshift clone -qy --update --shrink large.img backup.img
    local inodes
    mount_partition backup.img 2 copy ro
    inodes=$(stat -f -c %c copy)
    umount copy
    (cd top/home/pi && seq "$inodes" | xargs touch)
    expect 0 bootshift clone -y --update large.img backup.img
    assert_said outgrown
    has_file backup.img 2 "/home/pi/$inodes"
    assert_clean backup.img 2
}

# Like exFAT, ramfs has no O_DIRECT, no extended attributes and no punching of holes.
test_images_on_a_plain_filesystem() {
    make_growing_card
    mount_at ramfs share -t ramfs
    expect 0 bootshift clone -y --update --shrink card.img share/backup.img
    expect 0 bootshift clone -y --update --shrink card.img share/backup.img
    expect 0 bootshift clone -y share/backup.img share/backup.img.zst
    TMPDIR=$WORK expect 0 bootshift clone -y share/backup.img.zst drive.img
    assert_pi_copy card.img drive.img
    has_file drive.img 2 $GROW_UNIT
}
