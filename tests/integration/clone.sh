# shellcheck shell=bash
# Clones of a card that is not in use.

test_copy_is_sound_grown_and_its_own() {
    make_pi_card card.img
    echo loader | dd of=card.img bs=512 seek=64 conv=notrunc status=none
    local before
    before=$(digest card.img)
    make_used_image drive.img 700M
    expect 0 bootshift clone -yJ card.img drive.img
    assert_json '.schema == 1 and .consistency == "offline" and .verified and .freeze_ms == 0'
    assert_json '.bytes_read > 11e6 and .bytes_read < 20e6'
    assert_equal "$(digest card.img)" "$before" "the card"
    assert_equal "$(stat -c %s drive.img)" $((700 << 20)) "the image's size"
    assert_pi_copy card.img drive.img
    assert_same_files card.img drive.img 1
    assert_same_files card.img drive.img 2
    assert_equal $(($(partition_start drive.img 2) + $(partition_size drive.img 2))) $((700 << 20)) "root's end"
    assert_fills_partition drive.img 2
    assert_equal "$(ext_field drive.img 2 'Filesystem features')" "$(ext_field card.img 2 'Filesystem features')"
    cmp -i 512 -n 4000000 card.img drive.img
    assert_contains "$(read_file drive.img 2 /boot/cmdline.txt)" 'DO NOT EDIT'
    expect 0 bootshift verify drive.img
}

test_skipped_areas_hold_no_old_data() {
    pi_table card.img
    pi_trees 5e3da3da
    make_fat card.img 1 tree/boot
    make_ext4 card.img 2 tree/root -E "offset=$(partition_start card.img 2),lazy_itable_init=0"
    make_used_image drive.img 256M
    expect 0 bootshift clone -y card.img drive.img
    local name
    name="drive.img?offset=$(partition_start drive.img 2)"
    dumpe2fs "card.img?offset=$(partition_start card.img 2)" 2>/dev/null | grep -c 'Group 1:.*ITABLE_ZEROED'
    assert_lacks "$(dumpe2fs "$name" 2>/dev/null | grep '^Group')" ITABLE_ZEROED
    assert_equal "$(debugfs -R 'cat <8>' "$name" 2>/dev/null | tail -c 2M | tr -d '\0' | wc -c)" 0 "old bytes in the journal"
}

test_what_was_never_written_is_not_read() {
    make_pi_card card.img 400M
    mount_partition card.img 2 root
    fallocate -l 100M root/reserved
    # Enough pieces for a tree of extents.
    "$BUILD/tests/tools/pager" root/reserved 10000 30 >/dev/null
    head -c 60M /dev/urandom >root/var/swap
    chmod 600 root/var/swap
    mkswap -q root/var/swap
    cp root/reserved expected
    # A disk image that was once swap, and has grown since.
    { head -c 4K root/var/swap && head -c 5M /dev/urandom; } | tee disk >root/disk
    umount root
    make_used_image drive.img 400M
    expect 0 bootshift clone -yJ card.img drive.img
    assert_json '.bytes_read < 30e6'
    mount_partition drive.img 2 copy
    cmp expected copy/reserved
    cmp disk copy/disk
    swapon copy/var/swap
    swapoff copy/var/swap
}

test_old_signatures_do_not_survive() {
    make_pi_card card.img
    make_disk drive.img 512M <<<$'label: gpt\nstart=8192, size=200M\n,'
    dd if=<(truncate -s 200M old && mkfs.btrfs -q old >/dev/null && head -c 1M old) of=drive.img bs=1M seek=4 iflag=fullblock conv=notrunc status=none
    expect 0 bootshift clone -y card.img drive.img
    assert_said 'a GPT with btrfs'
    assert_equal "$(fs_tag drive.img 1 TYPE)" vfat
    assert_equal "$(tail -c 512 drive.img | head -c 8 | od -An -tx8)" ' 0000000000000000' "the old backup GPT's signature"
}

test_gpt_keeps_names_types_and_flags() {
    make_disk card.img 256M <<'EOF'
label: gpt
first-lba: 64
start=64, size=8000, name="loader 1"
start=8192, size=64M, type=U, name=boot, attrs=LegacyBIOSBootable
start=139264, name=rootfs, uuid=B921B045-1DF0-41C3-AF44-4C6F280D3FAE
EOF
    head -c 100000 /dev/urandom | dd of=card.img bs=512 seek=64 conv=notrunc status=none
    pi_trees 5e3da3da
    sed -i "s/5e3da3da-01/$(partuuid card.img 2)/; s/5e3da3da-02/$(partuuid card.img 3)/" tree/boot/cmdline.txt tree/root/etc/fstab
    pi_format card.img 2 3
    truncate -s 1G drive.img
    expect 0 bootshift clone -y card.img drive.img
    assert_pi_copy card.img drive.img 2 3
    assert_contains "$(sgdisk -v drive.img)" 'No problems found'
    assert_equal "$(partition_field drive.img 1 name) $(partition_field drive.img 2 attrs)" 'loader 1 LegacyBIOSBootable'
    assert_equal "$(partition_field drive.img 2 type)" "$(partition_field card.img 2 type)"
    cmp -i 32768 -n 4000000 card.img drive.img
    assert_fills_partition drive.img 3
}

test_gpt_entries_stay_clear_of_a_loader() {
    truncate -s 256M card.img
    sgdisk -j 4096 -n 1:8192:+64M -n 2:139264:0 card.img >/dev/null
    head -c 500000 /dev/urandom | dd of=card.img bs=1k seek=8 conv=notrunc status=none
    pi_trees 5e3da3da
    sed -i "s/5e3da3da-01/$(partuuid card.img 1)/; s/5e3da3da-02/$(partuuid card.img 2)/" tree/boot/cmdline.txt tree/root/etc/fstab
    pi_format card.img
    truncate -s 400M drive.img
    expect 0 bootshift clone -y card.img drive.img
    cmp -i 8192 -n 500000 card.img drive.img
    assert_contains "$(sgdisk -v drive.img)" 'No problems found'
}

test_raw_with_kept_ids_is_dd() {
    local label
    for label in dos gpt; do
        rm -f card.img drive.img
        head -c 100M /dev/urandom >card.img
        sfdisk -q card.img <<<"label: $label"$'\nstart=8192, size=30M\nstart=80000, size=40M'
        pi_trees 5e3da3da
        pi_format card.img
        expect 0 bootshift clone -y --raw --keep-ids --no-grow card.img drive.img
        assert_said "source's IDs"
        cmp card.img drive.img
    done
}

test_raw_reads_everything_and_gives_new_ids() {
    make_pi_card card.img
    echo 'in free space' | dd of=card.img bs=1M seek=250 conv=notrunc status=none
    expect 0 bootshift clone -yJ --raw card.img drive.img
    assert_json '.bytes_read >= 256 * 1048576 - 512'
    assert_pi_copy card.img drive.img
    cmp -i $((250 << 20)) -n 100 card.img drive.img
    [ "$(du -m drive.img | cut -f1)" -lt 60 ] || fail "the image is not sparse"
}

test_keep_ids_and_no_grow() {
    make_pi_card card.img
    truncate -s 1G drive.img
    expect 0 bootshift clone -y --keep-ids --no-grow card.img drive.img
    assert_equal "$(sfdisk -d drive.img | sed s/drive.img/card.img/)" "$(sfdisk -d card.img)"
    assert_equal "$(fs_tag drive.img 1 UUID) $(fs_tag drive.img 2 UUID)" "$(fs_tag card.img 1 UUID) $(fs_tag card.img 2 UUID)"
    assert_same_files card.img drive.img 2
}

test_disk_without_a_system_is_cloned_with_a_note() {
    make_disk data.img 64M <<<'type=83'
    mkdir files
    echo hello >files/greeting
    make_ext4 data.img 1 files
    expect 0 bootshift clone -yJ data.img copy.img
    assert_json 'any(.notes[]; .code == "no-system")'
    assert_same_files data.img copy.img 1
}

test_card_pulled_from_a_running_board() {
    make_pi_card card.img
    mount_partition card.img 2 root
    head -c 3M /dev/urandom | tee expected | dd of=root/late conv=fsync status=none
    cp --sparse=always card.img pulled.img
    assert_contains "$(ext_field pulled.img 2 'Filesystem features')" needs_recovery
    local before
    before=$(digest pulled.img)
    expect 0 bootshift clone -y pulled.img drive.img
    assert_said 'not cleanly unmounted'
    assert_equal "$(digest pulled.img)" "$before" "the card"
    assert_pi_copy pulled.img drive.img
    read_file drive.img 2 /late | cmp - expected
}

test_damaged_directory_points_to_fsck() {
    make_pi_card card.img
    debugfs -w -R 'zap_block -f /etc -o 40 -l 8 -p 255 0' "card.img?offset=$(partition_start card.img 2)"
    expect 1 bootshift clone -y card.img drive.img
    assert_said 'Run fsck on it'
    [ ! -e drive.img ] || fail "the target was made"
}

test_used_blocks_marked_free_are_not_lost_silently() {
    make_pi_card card.img
    local name block
    name="card.img?offset=$(partition_start card.img 2)"
    block=$(debugfs -R 'bmap /home/pi/photos.bin 100' "$name" 2>/dev/null)
    debugfs -wR "freeb $block 50" "$name" 2>/dev/null
    expect 4 bootshift clone -y card.img drive.img
    assert_said 'marked free'
    assert_no_table drive.img
    expect 0 bootshift clone -y --raw card.img drive.img
    read_file drive.img 2 /home/pi/photos.bin | cmp - tree/root/home/pi/photos.bin
}

test_old_ext_layouts() {
    local options
    for options in '-O none,filetype -b 1024' '-O none,filetype,has_journal' '-O ^flex_bg,^metadata_csum,^64bit,uninit_bg' '-O bigalloc' '-O meta_bg,^resize_inode'; do
        rm -rf card.img drive.img
        pi_table card.img
        pi_trees 5e3da3da
        make_fat card.img 1 tree/boot -F 32 -s 1
        # shellcheck disable=SC2086 # several words
        make_ext4 card.img 2 tree/root $options
        make_used_image drive.img 400M
        expect 0 bootshift clone -y card.img drive.img
        assert_pi_copy card.img drive.img
        assert_same_files card.img drive.img 1
        assert_same_files card.img drive.img 2
    done
}

test_odd_names_and_locales() {
    pi_table 'my card?.img'
    mv 'my card?.img' card.img
    pi_trees 5e3da3da
    make_fat card.img 1 tree/boot -n 'MY BOOT'
    make_ext4 card.img 2 tree/root -L $'r\xc3\xbc t\e[31m'
    mv card.img 'my card?@@.img'
    expect 0 env LC_ALL=de_DE.UTF-8 LANGUAGE=de PATH=/usr/bin:/bin "$BOOTSHIFT" clone -y 'my card?@@.img' ./-drive.img
    expect 0 bootshift clone -n -- 'my card?@@.img' -drive.img
    assert_said '"MY BOOT"'
    assert_said 't\x1b[31m'
    mv 'my card?@@.img' card.img
    mv ./-drive.img drive.img
    assert_pi_copy card.img drive.img
    assert_equal "$(fs_tag drive.img 2 LABEL)" "$(fs_tag card.img 2 LABEL)"
}

test_absolute_links_are_followed_inside_the_copy() {
    pi_table card.img
    pi_trees 5e3da3da
    mkdir -p "tree/root$WORK"
    cp tree/root/etc/fstab outside
    mv tree/root/etc/fstab "tree/root$WORK/outside"
    ln -s "$WORK/outside" tree/root/etc/fstab
    pi_format card.img
    expect 0 bootshift clone -y card.img drive.img
    cmp outside "tree/root$WORK/outside"
    assert_contains "$(read_file drive.img 2 "$WORK/outside")" "PARTUUID=$(partuuid drive.img 2)"
}

test_devices_by_short_name_get_their_partitions() {
    make_pi_card card.img
    truncate -s 400M drive.img
    local card drive
    card=$(attach card.img)
    drive=$(attach drive.img)
    expect 0 bootshift clone -yq "${card#/dev/}" "${drive#/dev/}"
    assert_equal "$(cat out err)" "" "the output under -q"
    assert_pi_copy "$card" "$drive"
    assert_equal "$(blkid -p -o value -s UUID "${drive}p2")" "$(fs_tag "$drive" 2 UUID)"
    assert_nothing_left 0 "$card" "$drive"
}
