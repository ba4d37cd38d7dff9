# shellcheck shell=bash
# clone --update, --resume and --rescue, and the faults that lead to them.

identities() { echo "$(sfdisk -d "$1") $(fs_tag "$1" 1 UUID) $(fs_tag "$1" 2 UUID) $(fs_tag "$1" 2 LABEL)"; }

change_card() {
    mount_partition "$1" 2 root
    echo "$RANDOM" >root/home/pi/new
    rm -f root/etc/os-release
    # Neither its size nor its time shows this one.
    cp -p root/usr/lib/systemd/systemd stamp
    echo changed | dd of=root/usr/lib/systemd/systemd conv=notrunc status=none
    touch -r stamp root/usr/lib/systemd/systemd
    umount root
    echo "# $RANDOM" | mcopy -oi "$1@@4M" - ::/usercfg.txt
}

make_fuller_card() {
    pi_table card.img
    pi_trees 5e3da3da
    local number
    for number in 1 2 3 4 5 6; do
        head -c 10M /dev/urandom >"tree/root/home/pi/film$number"
    done
    pi_format card.img
}

test_update_keeps_ids_and_writes_little() {
    make_fuller_card
    truncate -s 400M drive.img
    sim_pair
    expect 0 bootshift clone -y "$CARD" "$DRIVE"
    local first ids
    first=$(sim_stat drive-written)
    ids=$(identities "$DRIVE")
    change_card "$CARD"
    sim heal
    expect 0 bootshift clone -qy --update "$CARD" "$DRIVE"
    assert_equal "$(cat out err)" "" "the output under -q"
    [ "$(sim_stat drive-written)" -le $((first / 10)) ] || fail "wrote $(sim_stat drive-written) bytes after $first"
    assert_equal "$(identities "$DRIVE")" "$ids"
    assert_pi_copy "$CARD" "$DRIVE"
    assert_same_files "$CARD" "$DRIVE" 1
    assert_same_files "$CARD" "$DRIVE" 2
}

test_update_refuses_strangers_and_newer_targets() {
    make_pi_card card.img
    make_pi_card stranger.img
    refused 'not a clone of' stranger.img clone -y --update card.img stranger.img
    expect 0 bootshift clone -y card.img drive.img
    refused 'clone --update SOURCE drive.img' drive.img clone -y --update drive.img
    mount_partition drive.img 2 copy
    cat copy/etc/fstab
    umount copy
    expect 0 bootshift clone -y --update card.img drive.img

    mount_partition drive.img 2 copy
    echo precious >copy/home/pi/notes
    umount copy
    refused '--allow newer-target' drive.img clone -y --update card.img drive.img
    refused /home/pi drive.img clone -y card.img drive.img
    expect 0 bootshift clone -y --update --allow newer-target card.img drive.img
    assert_same_files card.img drive.img 2
}

test_update_keeps_what_a_broken_source_has_lost() {
    make_pi_card sound.img
    expect 0 bootshift clone -y sound.img drive.img
    expect 0 bootshift clone -y sound.img backup.img.zst
    local number name
    for name in kernel8.img start4.elf; do
        cp sound.img card.img
        mcopy -i card.img@@4M ::/kernel8.img ::/kernel_2712.img
        mcopy -oi card.img@@4M - "::/$name" </dev/null
        refused "/$name on partition 1 is empty" drive.img clone -qy --update card.img drive.img
    done
    cp sound.img card.img
    mdel -i card.img@@4M ::/kernel8.img
    refused 'holds no kernel' drive.img clone -qy --update card.img drive.img
    refused 'holds no kernel' backup.img.zst clone -qy card.img backup.img.zst
    cp sound.img card.img
    head -c 2M /dev/urandom | mcopy -i card.img@@4M - ::/cut
    local entry
    entry=$(LC_ALL=C grep -m 1 -abo 'CUT        ' card.img | cut -d: -f1)
    printf '\100' | dd of=card.img bs=1 seek=$((entry + 30)) conv=notrunc status=none
    refused 'have lost their data' drive.img clone -qy --update card.img drive.img
    for number in 1 2; do
        cp sound.img card.img
        dd if=/dev/zero of=card.img bs=4K count=1 seek=$(($(partition_start card.img $number) / 4096)) conv=notrunc status=none
        refused " $number has lost" drive.img clone -qy --update card.img drive.img
    done
    cp sound.img card.img
    mount_partition card.img 2 top
    rm top/usr/lib/systemd/systemd
    refused 'has lost /sbin/init' drive.img clone -qy --update card.img drive.img
    rm -r top/etc top/usr
    refused 'holds no system' drive.img clone -qy --update card.img drive.img
    refused 'holds no system' backup.img.zst clone -qy card.img backup.img.zst
    expect 0 bootshift clone -qy --update --allow broken-source card.img drive.img
    expect 0 bootshift clone -qy --update card.img drive.img
}

test_update_takes_a_second_boards_name_only_on_request() {
    make_pi_card card.img
    mount_partition card.img 2 top
    echo first >top/etc/hostname
    expect 0 bootshift clone -y --hostname twin card.img drive.img
    refused "another board's system" drive.img clone -y --update card.img drive.img
    expect 0 bootshift clone -y --update --allow other-board card.img drive.img
    assert_equal "$(read_file drive.img 2 /etc/hostname)" first
    expect 0 bootshift clone -y --update card.img drive.img
}

test_update_from_the_drive_back_to_the_card() {
    make_pi_card card.img
    truncate -s 1G drive.img
    expect 0 bootshift clone -y card.img drive.img
    local ids
    ids=$(identities card.img)
    change_card drive.img
    expect 0 bootshift clone -y --update --allow newer-target drive.img card.img
    expect 0 bootshift clone -y --update drive.img card.img
    assert_equal "$(identities card.img)" "$ids"
    assert_pi_copy drive.img card.img
    assert_same_files drive.img card.img 2
}

test_interrupted_update_is_guarded_and_finished_by_another() {
    make_pi_card card.img
    truncate -s 400M drive.img
    sim_pair
    expect 0 bootshift clone -y "$CARD" "$DRIVE"
    local ids
    ids=$(identities "$DRIVE")
    change_card "$CARD"
    pull_drive_at Putting
    expect 4 bootshift verify "$DRIVE"
    assert_said 'cut short'
    expect 0 bootshift wipe -n "$DRIVE"
    assert_said 'cut short'
    expect 3 bootshift clone -y --resume "$CARD" "$DRIVE"
    expect 3 bootshift clone -y "$CARD" "$DRIVE"
    assert_said "clone --update $DRIVE"
    expect 0 bootshift clone -n --allow newer-target "$CARD" "$DRIVE"
    cp --sparse=always card.img broken.img
    mdel -i broken.img@@4M ::/kernel8.img
    expect 3 bootshift clone -y --allow newer-target broken.img "$DRIVE"
    assert_said '--allow broken-source'
    change_card "$CARD"
    expect 0 bootshift clone -n --update "$CARD" "$DRIVE"
    assert_no_table "$DRIVE"
    expect 0 bootshift clone -y --update "$CARD" "$DRIVE"
    assert_equal "$(identities "$DRIVE")" "$ids"
    assert_pi_copy "$CARD" "$DRIVE"
    assert_same_files "$CARD" "$DRIVE" 2
}

test_resume_keeps_what_is_right() {
    make_fuller_card
    make_used_image drive.img 400M
    sim_pair
    sim bad card $(($(partition_start card.img 2) + $(debugfs -R 'bmap /home/pi/photos.bin 1500' "card.img?offset=$(partition_start card.img 2)") * 4096)) 512
    expect 1 bootshift clone -y "$CARD" "$DRIVE"
    assert_said --rescue
    assert_no_table "$DRIVE"
    sim heal
    # Both disks have moved on since, and the drive has a new name.
    change_card "$CARD"
    dd if=/dev/urandom of="$DRIVE" bs=4k seek=$((100 * 256)) count=1 oflag=direct status=none
    losetup -d "$DRIVE"
    expect 0 bootshift clone -yJ --resume "$CARD" drive.img
    assert_json '.bytes_written < .bytes_read / 2'
    assert_pi_copy card.img drive.img
    assert_same_files card.img drive.img 1
    assert_same_files card.img drive.img 2
    refused 'no interrupted clone' drive.img clone -y --resume "$CARD" drive.img
}

test_resume_of_a_file_level_copy() {
    make_fuller_card
    truncate -s 220M drive.img
    sim_pair
    expect 0 bootshift clone -y "$CARD" "$DRIVE"
    local line
    line=$(grep -n '^Editing' err | cut -d: -f1)
    sim heal
    sim after-lines "$line" gone drive
     "$BOOTSHIFT" clone -y "$CARD" "$DRIVE" 2>sim/log && fail "the drive was pulled, yet the clone succeeded"
    sim heal
    assert_no_table "$DRIVE"
    expect 0 bootshift clone -yJ --resume "$CARD" "$DRIVE"
    assert_json '.bytes_written < 10e6'
    assert_pi_copy "$CARD" "$DRIVE"
    assert_same_files "$CARD" "$DRIVE" 2
}

test_rescue_names_the_files() {
    make_fuller_card
    truncate -s 256M drive.img
    local start block
    start=$(partition_start card.img 2)
    block=$(debugfs -R 'bmap /home/pi/film3 700' "card.img?offset=$start")
    sim_pair
    sim bad card $((start + block * 4096 + 1024)) 512
    sim bad card "$(grep -abo 'VC_BUILD_ID_TIME: 14' card.img | cut -d: -f1)" 512
    expect 4 bootshift clone -yJ --rescue "$CARD" "$DRIVE"
    assert_json '.unreadable_bytes == 1024 and .consistency == "none"'
    assert_json '.damaged_files == ["partition 1: /start4.elf", "partition 2: /home/pi/film3"]'
    sim heal
    assert_pi_copy "$CARD" "$DRIVE"
    assert_same_files "$CARD" "$DRIVE" 2 --exclude film3
    dd if=/dev/zero of=tree/root/home/pi/film3 bs=512 seek=$((700 * 8 + 2)) count=1 conv=notrunc status=none
    read_file "$DRIVE" 2 /home/pi/film3 | cmp - tree/root/home/pi/film3

    expect 0 bootshift clone -y --rescue "$CARD" "$DRIVE"
    # That is a sound copy now, which the next rescue might turn into zeros.
    expect 3 bootshift clone -y --rescue "$CARD" "$DRIVE"
    assert_said '--allow broken-source'
}

test_rescue_of_bitmaps_and_of_files() {
    make_fuller_card
    truncate -s 256M drive.img
    local start bitmap block
    start=$(partition_start card.img 2)
    bitmap=$(dumpe2fs "card.img?offset=$start" | sed -n 's/.*Block bitmap at \([0-9]*\).*/\1/p' | head -1)
    block=$(debugfs -R 'bmap /home/pi/film3 700' "card.img?offset=$start")
    sim_pair
    sim bad card $((start + bitmap * 4096)) 512
    expect 4 bootshift clone -y --rescue "$CARD" "$DRIVE"
    sim heal
    assert_same_files "$CARD" "$DRIVE" 2

    sim bad card $((start + block * 4096)) 512
    expect 1 bootshift clone -y --root-size 150M "$CARD" "$DRIVE"
    assert_said --rescue
    expect 4 bootshift clone -y --rescue --root-size 150M "$CARD" "$DRIVE"
    assert_said 'Damaged: partition 2: /home/pi/film3'
    sim heal
    assert_same_files "$CARD" "$DRIVE" 2 --exclude film3
}

test_bad_drives_are_caught() {
    make_fuller_card
    truncate -s 1G drive.img
    sim_pair
    make_board rpi4
    local before fault status text
    before=$(digest card.img)
    while IFS='|' read -r fault status text; do
        sim "$fault"
        expect "$status" on_board migrate -y --no-bench --from "$CARD" "$DRIVE"
        assert_said "$text"
        sim heal
        assert_no_table "$DRIVE"
        assert_equal "$(digest card.img)" "$before" "the card after: $fault"
        assert_nothing_left 0 "$CARD" "$DRIVE"
    done <<EOF
flip drive $((110 * 1048576 + 77777))|4|does not hold what was written
wrap drive $((768 << 20))|4|fake or failing
after-requests 120 gone drive|1|Input/output error
after-requests 120 no-flush drive|1|cannot flush
after-requests 120 full drive|1|$DRIVE
EOF
}

test_flipped_bit_in_a_file_level_copy() {
    make_fuller_card
    truncate -s 220M drive.img
    sim_pair
    expect 0 bootshift clone -y "$CARD" "$DRIVE"
    local start
    start=$(partition_start drive.img 2)
    sim flip drive $((start + $(debugfs -R 'bmap /home/pi/film3 701' "drive.img?offset=$start") * 4096 + 9))
    expect 4 bootshift clone -y "$CARD" "$DRIVE"
    assert_said 'does not hold what was written to /home/pi/'
    assert_no_table "$DRIVE"
}

test_flipped_bit_in_a_small_file() {
    make_pi_card card.img
    mount_partition card.img 2 root
    head -c 60M /dev/urandom | split -b 64K -d -a 3 - root/home/pi/note
    umount root
    truncate -s 220M drive.img
    sim_pair
    expect 0 bootshift clone -y "$CARD" "$DRIVE"
    local start
    start=$(partition_start drive.img 2)
    sim flip drive $((start + $(debugfs -R 'bmap /home/pi/note480 9' "drive.img?offset=$start") * 4096 + 9))
    expect 4 bootshift clone -y "$CARD" "$DRIVE"
    assert_said 'does not hold what was written to /home/pi/note'
}

test_immutable_files_are_kept_and_updated() {
    make_pi_card card.img
    mount_partition card.img 2 root
    echo one | tee root/etc/resolv.conf root/etc/doomed >/dev/null
    chattr +i root/etc/{resolv.conf,doomed,fstab}
    umount root
    expect 0 bootshift clone -y card.img drive.img
    mount_partition card.img 2 root
    chattr -i root/etc/{resolv.conf,doomed}
    echo two >root/etc/resolv.conf
    rm root/etc/doomed
    chattr +i root/etc/resolv.conf
    umount root
    expect 0 bootshift clone -y --update card.img drive.img
    assert_pi_copy card.img drive.img
    assert_same_files card.img drive.img 2
    mount_partition drive.img 2 copy ro
    assert_equal "$(lsattr -l copy/etc/{resolv.conf,fstab} | grep -c Immutable)" 2
}

test_resume_proves_the_size_again() {
    make_pi_card card.img
    truncate -s 1G drive.img
    sim_pair
    sim wrap drive $((512 << 20))
    expect 4 bootshift clone -y "$CARD" "$DRIVE"
    expect 4 bootshift clone -y --resume "$CARD" "$DRIVE"
    assert_said 'fake or failing'
}

test_update_of_a_nearly_full_spare() {
    make_pi_card card.img
    mount_partition card.img 2 root
    head -c 110M /dev/urandom >root/home/pi/large
    umount root
    expect 0 bootshift clone -y card.img drive.img
    local change
    for change in 'touch root/home/pi/large' 'mv root/home/pi/large root/etc/moved'; do
        mount_partition card.img 2 root
        $change
        umount root
        expect 0 bootshift clone -y --update card.img drive.img
        assert_same_files card.img drive.img 2
    done
    truncate -s 130M small.img
    expect 0 bootshift clone -y --exclude moved card.img small.img
    expect 0 bootshift clone -y --exclude moved --update card.img small.img
}

test_update_notices_a_damaged_spare() {
    make_pi_card card.img
    expect 0 bootshift clone -y card.img drive.img
    debugfs -wR 'sif /home/pi/photos.bin links_count 3' "drive.img?offset=$(partition_start drive.img 2)"
    change_card card.img
    expect 4 bootshift clone -y --update card.img drive.img
    assert_no_file drive.img 1 /usercfg.txt
    assert_no_file drive.img 2 /home/pi/new
    assert_said 'make a new copy'
    assert_said 'still holds its earlier copy'
    expect 0 bootshift clone -y card.img drive.img
    assert_pi_copy card.img drive.img
    assert_same_files card.img drive.img 2
}

test_update_leaves_the_way_back() {
    make_pi_card card.img
    make_board rpi4
    expect 0 on_board migrate -y --no-bench --from card.img drive.img
    refused still-needed drive.img clone -y --update card.img drive.img
    expect 0 bootshift clone -y --update --allow newer-target drive.img card.img
    expect 0 on_board rollback -y --from card.img
}
