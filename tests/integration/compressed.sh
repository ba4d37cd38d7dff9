# shellcheck shell=bash
# Compressed images are read where they lie, and an image's lock leaves its bytes alone.

# TMPDIR is a filesystem of its own, so that the kernel counts what is written there.
make_scratch() {
    mke2fs -q -t ext2 scratch.img 64M >/dev/null
    SCRATCH=$(attach scratch.img)
    mount_at "$SCRATCH" scratch
}

sectors_on_scratch() {
    sync -f scratch
    awk '{ print $7 }' "/sys/block/${SCRATCH##*/}/stat"
}

# counting_scratch STATUS ARGUMENTS...: sets $WRITTEN, in bytes.
counting_scratch() {
    local before
    before=$(sectors_on_scratch)
    TMPDIR=$WORK/scratch expect "$1" bootshift "${@:2}"
    WRITTEN=$((($(sectors_on_scratch) - before) * 512))
    # Any file takes several blocks. A single one is the kernel's own bookkeeping.
    ((WRITTEN > 1024)) || WRITTEN=0
}

make_small_card() {
    make_disk card.img 72M <<<$'label: dos\nlabel-id: 0x5e3da3da\nstart=2048, size=8M, type=c\ntype=83'
    pi_trees 5e3da3da
    truncate -s 300K tree/boot/kernel8.img
    truncate -s 1M tree/root/home/pi/photos.bin
    seq 3000000 >tree/root/home/pi/numbers
    pi_format card.img
}

assert_restored() {
    assert_pi_copy card.img drive.img
    read_file drive.img 2 /home/pi/numbers | cmp - tree/root/home/pi/numbers
    read_file drive.img 2 /home/pi/photos.bin | cmp - tree/root/home/pi/photos.bin
    rm drive.img
}

test_a_restore_writes_nothing_to_the_scratch_directory() {
    local image
    make_small_card
    make_scratch
    expect 0 bootshift clone -y card.img own.img.zst
    assert_contains "$(zstd -lv own.img.zst)" "($((72 << 20)) B)"
    zstd -q1 --long=28 <card.img >long.img.zst
    xz -0 -T1 <card.img >block.img.xz
    { gzip -1 <card.img && head -c 10240 /dev/zero; } >padded.img.gz
    for image in own.img.zst long.img.zst block.img.xz padded.img.gz; do
        counting_scratch 0 clone -yJ $image drive.img
        assert_json '.plan.scratch == null'
        assert_equal "$WRITTEN" 0 "bytes of scratch for $image"
        assert_restored
    done
    counting_scratch 0 diff --from card.img own.img.zst
    assert_equal "$WRITTEN" 0 "bytes of scratch for diff"
    counting_scratch 0 clone -y own.img.zst drive.img --exclude /var/log
    assert_equal "$WRITTEN" 0 "bytes of scratch for a copy of files"
    assert_restored
}

test_the_plan_names_a_scratch_copy_that_cannot_be_avoided() {
    make_small_card
    make_scratch
    zstd -q1 card.img
    counting_scratch 0 clone -n card.img.zst drive.img --exclude /var/log
    assert_said "MiB in $WORK/scratch"
    assert_equal "$WRITTEN" 0 "bytes of scratch for a dry run"
    counting_scratch 0 clone -yJ card.img.zst drive.img --exclude /var/log
    assert_json ".plan.scratch | .directory == \"$WORK/scratch\" and $WRITTEN > 20e6 and (.bytes - $WRITTEN | fabs) < 3e6"
    assert_restored
    mount --bind /dev/null /dev/fuse
    defer umount /dev/fuse
    mount -o remount,bind,nodev /dev/fuse
    counting_scratch 0 clone -yJ card.img.zst drive.img
    assert_json ".plan.scratch.bytes > 20e6 and $WRITTEN > 20e6"
    assert_restored
}

# SMB enforces a lock on every other descriptor, those of the loop devices too.
test_an_image_is_locked_against_others_on_no_byte_of_it() {
    make_small_card
    truncate -s 80M drive.img
    expect 3 flock drive.img "$BOOTSHIFT" --state-dir state clone -y card.img drive.img
    assert_said 'locked by another program'
    mkdir bin
    cat >bin/resize2fs <<END
#!/bin/bash
grep ':$(stat -c %i drive.img) ' /proc/locks >'$WORK/locks'
exec $(command -v resize2fs) "\$@"
END
    chmod +x bin/resize2fs
    PATH=$WORK/bin:$PATH expect 0 bootshift clone -y card.img drive.img
    assert_equal "$(awk '{ print $4, $(NF - 1) }' locks)" "WRITE $((1 << 62))" "the locks, and where they start"
}

test_a_misnamed_image_is_told_its_right_ending() {
    local content name
    make_small_card
    zstd -q1 card.img
    xz -0k card.img
    gzip -1k card.img
    truncate -s 80M drive.img
    for content in card.img{,.zst,.xz,.gz}; do
        for name in download.{zst,xz,gz}; do
            [ "${name##*.}" != "${content##*.}" ] || continue
            ln -f "$content" "$name"
            refused "Rename it so that it ends in .${content##*.}." drive.img clone -y "$name" drive.img
        done
    done
    for content in zst xz gz; do
        ln -f "card.img.$content" download.img
        refused "ends in .$content." drive.img clone -y download.img drive.img
    done
    refused 'ends in .gz.' download.img verify download.img
    refused 'ends in .gz.' download.img diff --from card.img download.img
    { printf 'PK\3\4' && seq 999; } | tee archive.img >archive.gz
    for name in archive.{img,gz}; do
        refused unzip drive.img clone -y "$name" drive.img
    done
    truncate -s -1000 card.img.zst
    refused 'it is cut short' drive.img clone -y card.img.zst drive.img
}
