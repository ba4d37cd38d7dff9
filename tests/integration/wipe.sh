# shellcheck shell=bash
# The reversible wipe.

make_gpt_disk() {
    make_disk "$1" 64M <<<$'label: gpt\nstart=2048, size=16M\n,16M\n,'
    mkdir -p files
    echo data >files/file
    make_fat "$1" 1 files
    make_ext4 "$1" 2 files
    truncate -s 8M swap
    mkswap -q swap 2>/dev/null
    dd if=swap of="$1" bs=1M count=1 seek=33 conv=notrunc status=none
    echo 'factory data' | dd of="$1" bs=512 seek=64 conv=notrunc status=none
}

assert_blank() {
    local offset
    assert_equal "$(wipefs -f "$1")" "" "signatures of $1"
    assert_equal "$(grep -ac 'EFI PART' "$1" || true)" 0 "GPT headers left"
    for offset in 1 17 33; do
        assert_equal "$(blkid -p -O $((offset << 20)) -o value -s TYPE "$1" || true)" "" "the filesystem at $offset MiB"
    done
}

# wipe_and_restore DISK IMAGE
wipe_and_restore() {
    cp "$2" before.img
    rm -f backup.json
    expect 0 bootshift wipe -y "$1" --backup backup.json
    assert_blank "$2"
    [ "$(cmp -l before.img "$2" | wc -l)" -le 64 ] || fail "more than signatures changed"
    expect 0 bootshift wipe -y "$1" --restore backup.json
    cmp before.img "$2"
}

test_gpt_goes_and_comes_back() {
    make_gpt_disk disk.img
    local disk
    disk=$(attach disk.img)
    wipe_and_restore "$disk" disk.img
    assert_equal "$(blkid -p -o value -s TYPE "${disk}p2")" ext4
    expect 0 bootshift wipe -yJ "$disk"
    [ ! -e "${disk}p2" ]
    assert_contains "$(result .backup)" "$WORK/state/"
    expect 0 bootshift wipe -y "$disk" --restore "$(result .backup)"
    cmp before.img disk.img
}

test_only_the_backup_gpt_is_left() {
    make_gpt_disk disk.img
    dd if=/dev/zero of=disk.img bs=1M count=1 conv=notrunc status=none
    wipe_and_restore disk.img disk.img
}

test_backup_gpt_is_not_at_the_end() {
    make_gpt_disk disk.img
    truncate -s 100M disk.img
    wipe_and_restore disk.img disk.img
    dd if=/dev/zero of=disk.img bs=512 seek=1 count=1 conv=notrunc status=none
    wipe_and_restore disk.img disk.img
}

test_mbr_with_logical_partitions() {
    make_disk disk.img 64M <<<$'start=2048, size=15M\nstart=32768, type=5\nstart=34816, size=15M\nstart=67584'
    mkdir files
    make_ext4 disk.img 5 files
    make_fat disk.img 6 files
    wipe_and_restore disk.img disk.img
}

test_large_sectors() {
    truncate -s 64M disk.img
    local disk
    disk=$(attach disk.img -b 4096)
    sfdisk -q "$disk" <<<$'label: gpt\n,' 2>/dev/null
    partx -u "$disk"
    mkfs.ext4 -q "${disk}p1"
    wipe_and_restore "$disk" disk.img
}

test_restore_refuses_what_does_not_fit() {
    make_gpt_disk disk.img
    make_gpt_disk twin.img
    expect 0 bootshift wipe -y disk.img --backup backup.json
    expect 0 bootshift wipe -y twin.img
    truncate -s 80M larger.img
    refused 'another disk' twin.img wipe -y twin.img --restore backup.json
    refused 'another disk' larger.img wipe -y larger.img --restore backup.json

    sed 's/"53ef"/"53ee"/' backup.json >flipped.json
    head -c 300 backup.json >short.json
    refused damaged disk.img wipe -y disk.img --restore flipped.json
    refused damaged disk.img wipe -y disk.img --restore short.json
    refused 'no file' disk.img wipe -y disk.img --restore missing.json

    sfdisk -q disk.img <<<$'label: gpt\n,'
    refused repartitioned disk.img wipe -y disk.img --restore backup.json
    refused 'Name a new file' disk.img wipe -y disk.img --backup backup.json
}

test_guards() {
    make_gpt_disk disk.img
    refused --yes disk.img wipe disk.img
    refused 'cannot save' disk.img wipe -y disk.img --backup nowhere/backup.json
    mount_partition disk.img 2 mnt ro
    refused mounted disk.img wipe -y disk.img --backup mnt/backup.json
    umount mnt

    cp disk.img before.img
    mount_at none full -t tmpfs -o size=4k
    head -c 4096 /dev/zero >full/filler
    expect 1 bootshift wipe -y disk.img --backup full/backup.json
    assert_said 'No space left'
    expect 0 bootshift wipe -n disk.img
    cmp before.img disk.img
    [ ! -e state ]
}

test_drive_that_the_card_needs() {
    make_pi_card card.img
    make_board rpi4
    expect 0 on_board migrate -y --no-bench --mode root-only --from card.img drive.img
    refused rollback drive.img wipe -y drive.img
    refused still-needed card.img wipe -y card.img
    expect 0 on_board rollback -y --from card.img
    expect 0 bootshift wipe -y drive.img
    expect 0 bootshift wipe -y card.img
}

test_discard() {
    make_gpt_disk disk.img
    expect 2 bootshift wipe -y --discard --backup backup.json disk.img
    expect 0 bootshift wipe -y --discard "$(attach disk.img)"
    assert_said 'cannot be undone'
    assert_equal "$(tr -d '\0' <disk.img | wc -c)" 0 "bytes left"
}

# The disk that tests/formats/wipe-backup-1.json was taken from.
make_sample_disk() {
    make_disk "$1" 4M <<<$'label: dos\nlabel-id: 0x0badcafe\nstart=2048, type=82'
    printf '\1\0\0\0\377\2' | dd of="$1" bs=1 seek=$((1048576 + 1024)) conv=notrunc status=none
    printf SWAPSPACE2 | dd of="$1" bs=1 seek=$((1048576 + 4086)) conv=notrunc status=none
}

test_released_backup_format_still_restores() {
    make_sample_disk before.img
    cp before.img disk.img
    expect 0 bootshift wipe -y disk.img
    expect 0 bootshift wipe -y disk.img --restore "$ROOT/tests/formats/wipe-backup-1.json"
    cmp before.img disk.img
}
