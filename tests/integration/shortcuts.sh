# shellcheck shell=bash
# An update and a catch-up read only what has changed, and miss nothing by it.

# shellcheck source=tests/integration/lib/nights.sh
. "$ROOT/tests/integration/lib/nights.sh"

check_random_nights() {
    local night
    make_pair "$@"
    for ((night = 0; night < ${NIGHTS:-5}; night++)); do
        on card.img "$BUILD/tests/tools/churn" srv/busy "${SEED:-1}" $((night * 60)) $((night * 60 + 59))
        if ((night % 3 == 2)); then
            on spare.img "$BUILD/tests/tools/churn" srv/busy "$night" 1 15
            update --allow newer-target
        else
            update
            assert_equal "$(times_listed quiet)" 0 "the listings of a directory that has not changed, in night $night"
        fi
        assert_same_files card.img spare.img 2
    done
}

test_random_nights_after_a_block_copy() { check_random_nights; }
test_random_nights_after_a_file_copy() { check_random_nights --root-size 150M; }

test_what_is_no_longer_excluded_arrives_or_goes() {
    make_pair --exclude /srv/cache
    update
    assert_same_files card.img spare.img 2
    on card.img sh -c 'echo new >srv/cache/deep/file && echo new >srv/cache/deep/other'
    update --exclude /srv/cache/deep/other
    update
    assert_same_files card.img spare.img 2
}

test_names_that_change_without_the_kernel_follow() {
    make_pair
    local command
    for command in 'write tree/boot/config.txt /srv/quiet/added' 'rm /srv/quiet/file'; do
        debugfs -w -R "$command" "$(root_of card.img)"
        update
        assert_same_files card.img spare.img 2
    done
}

test_a_mass_deletion_is_a_share_of_all_partitions() {
    # shellcheck source=tests/integration/lib/layouts.sh
    . "$ROOT/tests/integration/lib/layouts.sh"
    # shellcheck disable=SC2317 # make_data_disk calls it
    tweak_tree() { mkdir tree/root/quiet && touch tree/root/quiet/{1..600} && seq 150 | split -l 1 -a 3 - tree/data/; }
    make_data_disk card.img
    expect 0 bootshift clone -y card.img spare.img
    mount_partition card.img 3 data
    rm data/a??
    umount data
    update
    assert_same_files card.img spare.img 3
}

bytes_read_from_devices() { awk '/<\/dev\// && / = [0-9]+$/ { sum += $NF } END { print sum + 0 }' reads; }

test_a_catch_up_reads_neither_the_fat_nor_the_drives_inodes() {
    watched_pair
    echo new >root/home/pi/new
    catch_up
    (($(bytes_read_from_devices) < 2000000)) || fail "it read $(bytes_read_from_devices) bytes"

    put_kernel "$card" second
    catch_up
    put_kernel "$drive" third
    mount_at "${drive}p2" copy
    echo mine >copy/srv/quiet/4000
    rm copy/srv/quiet/8000
    umount copy
    catch_up
    assert_equal "$(sync_fact changed)" 2:/srv/quiet/4000
}

test_a_write_that_goes_past_a_loop_device_is_not_missed() {
    watched_pair
    put_kernel drive.img second
    mount_at "$(attach drive.img -o "$(partition_start drive.img 2)")" past
    echo mine >past/srv/quiet/4000
    umount past
    sync drive.img
    catch_up
    assert_equal "$(sync_fact changed)" 2:/srv/quiet/4000
    put_kernel card.img third
    blockdev --flushbufs "$card"
    catch_up
}

test_names_that_changed_while_excluded_follow() {
    make_pair
    local change
    for change in 'mv file final' 'ln final ../quiet/fine' 'rm ../quiet/fine' 'rm final'; do
        on card.img sh -c "cd srv/busy && $change"
        if [[ $change == *quiet* ]]; then update --exclude fine; else update --exclude '/srv/busy/fi*'; fi
        level
    done
    update
    assert_equal "$(times_listed quiet)" 0 "the listings of a directory that has not changed"
}

# lose_name DISK PATH: as after a power cut, or a bad sector in a directory.
lose_name() {
    local device
    device=$(attach "$1" -o "$(partition_start "$1" 2)")
    debugfs -w -R "unlink $2" "$device"
    expect 1 e2fsck -fy "$device"
    losetup -d "$device"
}

test_what_fsck_took_from_the_spare_comes_back() {
    make_pair
    lose_name spare.img /srv/quiet/file
    level
    lose_name spare.img /srv/quiet/file
    level
    lose_name spare.img /srv/cache
    level
}

test_what_fsck_moved_on_the_source_follows() {
    make_pair
    lose_name card.img /srv/quiet/file
    level
    on spare.img sh -c 'grep -q old lost+found/*'
    on card.img sh -c 'rm lost+found/*'
    level
    lose_name card.img /srv/busy/file
    on card.img sh -c 'mv lost+found/* srv'
    level
}

test_a_file_that_takes_anothers_inode_without_the_kernel_gets_its_own_name() {
    make_pair
    local name=file
    for _ in twin listed; do
        echo "$name" >content
        debugfs -w -f - "$(root_of card.img)" <<<"rm /srv/quiet/$name
            write content /srv/quiet/$name.new"
        name+=.new
        level
    done
}

test_a_source_that_is_put_back_from_an_image_is_followed() {
    make_pair
    cp --sparse=always card.img earlier.img
    on card.img sh -c 'cd srv && rm -r cache && mv quiet moved && echo new >busy/file'
    update
    on card.img sh -c 'cd srv && mkdir -p new/a/b && touch new/1 new/2 new/3'
    update
    cp --sparse=always earlier.img card.img
    level --allow newer-target
}

# Two spares take turns, with a source that stays mounted and keeps its times in memory.
test_quiet_changes_reach_two_spares() {
    share_mounts
    make_pair
    expect 0 bootshift clone -y --root-size 150M card.img second.img
    local card spare change
    card=$(attach card.img)
    mount_at "${card}p2" root -o lazytime
    exec 7<root/srv/cache/deep/file
    for change in \
        'python3 -c "import mmap; f = open(\"quiet/file\", \"r+b\"); mmap.mmap(f.fileno(), 0)[:3] = b\"map\""; rm cache/deep/file; setfacl -m u:5:r busy; chmod 600 busy/file' \
        'mv quiet x; mv busy quiet; mv x busy; ln quiet/file cache/link; cp -p busy/file ../t; echo new | dd of=busy/file conv=notrunc; touch -r ../t busy/file'; do
        (cd root/srv && sh -ec "$change")
        for spare in spare.img second.img; do
            expect 0 bootshift clone -y --update "$card" "$spare"
            mount_partition "$spare" 2 copy ro
            assert_same_tree root copy
            umount copy
        done
    done
    exec 7<&-
}

test_a_catch_up_gives_back_what_fsck_took_from_the_drive() {
    watched_pair
    echo data >root/srv/quiet/4000
    catch_up
    debugfs -w -R 'unlink /srv/quiet/4000' "${drive}p2"
    expect 1 e2fsck -fy "${drive}p2"
    catch_up
}

test_a_catch_up_copies_again_what_fsck_cleared_on_the_drive() {
    watched_pair
    sleep 1 # the time of a check is in whole seconds
    debugfs -w -R 'clri /srv/quiet/4000' "${drive}p2"
    expect 1 e2fsck -fy "${drive}p2"
    catch_up
}

test_a_link_that_fsck_dropped_on_the_source_goes() {
    make_pair
    on card.img ln srv/quiet/file srv/cache/link
    level
    sleep 1
    debugfs -w -R 'unlink /srv/cache/link' "$(root_of card.img)"
    expect 1 e2fsck -fy "$(root_of card.img)"
    level
}

# check_nights_of_repairs MKFS-OPTION...: both disks are checked, shrunk and used between updates.
check_nights_of_repairs() {
    other_root_card ext4 mkfs.ext4 -q "$@"
    cp -a tree/root/. top
    mkdir -p top/srv/busy
    umount top
    # shellcheck disable=SC2153 # other_root_card sets it
    expect 0 bootshift clone -y "$CARD" drive.img
    local night drive
    for ((night = 0; night < ${NIGHTS:-4}; night++)); do
        mount_at "${CARD}p2" top
        "$BUILD/tests/tools/churn" top/srv/busy "${SEED:-1}" $((night * 60)) $((night * 60 + 59))
        umount top
        if ((night % 2)); then
            e2fsck -fyD "${CARD}p2" || (($? == 1))
            resize2fs "${CARD}p2" $((night % 4 == 1 ? 150 : 400))M
            drive=$(attach drive.img)
            e2fsck -fyD "${drive}p2" || (($? == 1))
            losetup -d "$drive"
        fi
        sleep 1 # a small inode has whole seconds only
        expect 0 bootshift clone -y --update "$CARD" drive.img
        mount_at "${CARD}p2" top -o ro
        mount_partition drive.img 2 copy ro
        assert_same_tree top copy
        umount top copy
        wait_until 10 has_no_loop_on drive.img
    done
}

test_nights_of_repairs_with_small_inodes() { check_nights_of_repairs -I 128; }
test_nights_of_repairs_with_inline_data() { check_nights_of_repairs -O inline_data; }

# Each change is to the spare alone, in a directory that nothing else leads to.
test_the_guard_sees_quiet_changes_to_the_spare() {
    make_pair
    update
    local change
    for change in 'cp -p file /tmp/t.$$; echo new | dd of=file conv=notrunc; touch -r /tmp/t.$$ file; rm /tmp/t.$$' \
        'python3 -c "import mmap; f = open(\"file\", \"r+b\"); mmap.mmap(f.fileno(), 0)[:3] = b\"map\""' \
        'rm file; echo new >file; touch -d 2001-01-01 file .' \
        'mkdir -p a/b; echo new >a/b/c; ln a/b/c ../../quiet/link'; do
        on spare.img sh -ec "cd srv/cache/deep; $change"
        expect 3 bootshift clone -y --update card.img spare.img
        assert_contains "$(cat err)" "only "
        level --allow newer-target
    done
    on spare.img sh -c 'echo mine >srv/quiet/mine'
    lose_name spare.img /srv/quiet/mine
    expect 3 bootshift clone -y --update card.img spare.img
}

test_the_neighbours_of_a_change_stay_unread_on_later_nights() {
    make_pair
    on card.img touch srv/new
    for _ in 1 2 3; do
        update
        assert_equal "$(times_listed cache) $(times_listed deep)" '0 0' 'the listings of directories that never changed'
    done
    assert_same_files card.img spare.img 2
}
