# shellcheck shell=bash
# A file that both disks have had goes from the copy only if somebody deleted it on purpose.

# shellcheck source=tests/integration/lib/nights.sh
. "$ROOT/tests/integration/lib/nights.sh"
# shellcheck source=tests/integration/lib/layouts.sh
. "$ROOT/tests/integration/lib/layouts.sh"

assert_guarded() {
    expect 3 bootshift clone -y --update card.img spare.img
    assert_contains "$(cat err)" "$1"
    expect 3 bootshift clone -y card.img spare.img
    assert_contains "$(cat err)" "$1"
    expect 4 bootshift diff spare.img --from card.img
    assert_contains "$(cat out)" "$1"
}

# set_time_of DISK PATH FIELD...: to long ago, as by a board without a clock.
set_time_of() {
    local field
    for field in "${@:3}"; do
        debugfs -w -R "sif $2 $field 20010101" "$(root_of "$1")"
    done
}

check_a_renamed_directory() {
    make_pair "$@"
    on card.img sh -c 'echo precious >srv/cache/deep/file'
    update
    on spare.img mv srv/cache srv/saved
    level # the source still has its files
    on spare.img mv srv/cache srv/saved
    on card.img rm -r srv/cache
    assert_guarded /srv/saved/deep/file
    on spare.img sh -c 'mkdir srv/saved/later'
    assert_guarded /srv/saved/deep/file
    set_time_of spare.img /srv/saved ctime mtime
    assert_guarded /srv/saved/deep/file
    level --allow newer-target
    on card.img sh -c 'mv srv/busy srv/moved'
    update
    on card.img rm -r srv/moved srv/quiet
    level
}

test_a_directory_that_was_renamed_on_a_block_copy_is_guarded() { check_a_renamed_directory; }
test_a_directory_that_was_renamed_on_a_file_copy_is_guarded() { check_a_renamed_directory --root-size 150M; }

test_a_directory_that_was_only_used_on_the_spare_goes() {
    make_pair
    on spare.img sh -c 'touch srv/quiet/lock && rm srv/quiet/lock'
    on card.img rm -r srv/quiet
    level
    on spare.img sh -c 'touch srv/lock && rm srv/lock'
    on card.img rm -r srv
    level
}

test_neither_a_name_nor_a_size_and_time_stand_in_for_a_file() {
    make_pair
    on card.img sh -c 'echo alice >srv/busy/key; echo bobby >srv/cache/key; touch -r srv/busy/key srv/cache/key'
    update
    on spare.img sh -c 'rm -r srv/quiet; mv srv/busy srv/quiet'
    on card.img rm srv/busy/key
    assert_guarded /srv/quiet/key
}

test_the_first_disk_loses_what_its_file_copy_has_deleted() {
    make_pair --root-size 150M
    on spare.img rm -r srv/cache srv/quiet
    expect 0 bootshift clone -y --update spare.img card.img
    assert_same_files spare.img card.img 2
}

test_a_catch_up_sets_aside_a_directory_that_was_renamed_on_the_drive() {
    watched_pair
    mkdir -p root/srv/films/old
    echo precious >root/srv/films/old/one
    catch_up
    # shellcheck disable=SC2154 # watched_pair sets it
    mount_at "${drive}p2" copy
    mv copy/srv/films copy/home/films
    umount copy
    rm -r root/srv/films
    catch_up
    assert_equal "$(sync_fact changed)" 2:/home/films/old/one
}

test_a_subvolume_that_was_snapshotted_or_renamed_on_the_spare_is_guarded() {
    other_root_card btrfs mkfs.btrfs -q
    cp -a tree/root/. top
    btrfs -q subvolume create top/photos
    echo precious >top/photos/one
    btrfs -q subvolume snapshot -r top/photos top/earlier
    rm top/photos/one
    echo precious too >top/photos/two
    umount top
    # shellcheck disable=SC2153 # other_root_card sets it
    losetup -d "$CARD"
    expect 0 bootshift clone -y card.img spare.img
    on card.img btrfs -q subvolume delete earlier
    level
    on spare.img btrfs -q subvolume snapshot -r photos kept
    on card.img rm photos/two
    assert_guarded /kept/two
    on spare.img sh -c 'btrfs -q subvolume delete kept && mv photos renamed'
    assert_guarded /renamed/two
    level --allow newer-target
}

# damage COMMAND: of debugfs, on the card. fsck then mends that, with a clock that is behind.
damage() {
    debugfs -w -R "$1" "$(root_of card.img)"
    repairs=$((${repairs:-0} + 1))
    E2FSCK_TIME=$((1700000000 + repairs)) expect 1 e2fsck -fy "$(root_of card.img)"
}

check_what_fsck_drops() {
    make_pi_card card.img
    on card.img sh -c 'mkdir -p srv/quiet srv/busy && seq 9999 >srv/quiet/cut && echo one >etc/mine && echo three >srv/busy/file'
    expect 0 bootshift clone -y "$@" card.img spare.img
    damage 'clri /etc/mine'
    assert_guarded /etc/mine
    level --allow newer-target
    debugfs -w -R 'punch /srv/quiet/cut 1' "$(root_of card.img)"
    debugfs -w -R 'sif /srv/quiet/cut size 1000' "$(root_of card.img)"
    damage 'sif /srv/quiet/cut links_count 2'
    assert_guarded /srv/quiet/cut
    level --allow newer-target
    on card.img rm -r srv/busy
    damage 'unlink /srv/quiet/cut'
    level # lost+found has the one, and the other was deleted
}

test_what_fsck_drops_on_the_source_stays_on_a_block_copy() { check_what_fsck_drops; }
test_what_fsck_drops_on_the_source_stays_on_a_file_copy() { check_what_fsck_drops --root-size 150M; }

test_what_fsck_drops_on_a_copy_stays_on_its_source() {
    make_pair --root-size 150M
    on card.img sh -c 'echo mine >srv/quiet/mine'
    update
    debugfs -w -R 'clri /srv/quiet/mine' "$(root_of spare.img)"
    E2FSCK_TIME=1700000000 expect 1 e2fsck -fy "$(root_of spare.img)"
    expect 3 bootshift clone -y --update spare.img card.img
    assert_contains "$(cat err)" /srv/quiet/mine
}

test_what_a_fat_has_lost_stays_on_the_spare() {
    three_partitions card.img 256M
    mkdir tree/data/photos
    seq 9999 >tree/data/diary
    seq 300 | split -l 1 -a 3 - tree/data/photos/
    touch -d 2020-02-02 tree/data/photos/*
    pi_format card.img && make_fat card.img 3 tree/data
    expect 0 bootshift clone -y card.img spare.img
    local fat
    fat=card.img@@$(partition_start card.img 3)
    mcopy -mi "$fat" ::diary whole
    cp -p whole diary && truncate -s 4096 diary && touch -r whole diary # as fsck.fat leaves it
    mcopy -moi "$fat" diary ::
    expect 3 bootshift clone -y --update card.img spare.img
    assert_contains "$(cat err)" /diary
    mcopy -moi "$fat" whole ::diary
    mdeltree -i "$fat" ::photos
    expect 3 bootshift clone -y --update card.img spare.img
    assert_said 'would delete 300 of'
    expect 4 bootshift diff --deleted spare.img --from card.img
    assert_contains "$(cat out)" /photos/aaa
}

# check_a_restored_source TYPE: it is in use while it is backed up.
check_a_restored_source() {
    other_root_card "$1" "mkfs.$1" -q
    cp -a tree/root/. top
    expect 0 bootshift clone -y "$CARD" drive.img
    umount top
    cp --sparse=always card.img monday.img
    mount_at "${CARD}p2" top
    seq 7 >top/home/pi/thesis
    expect 0 bootshift clone -y --update "$CARD" drive.img
    umount top
    dd if=monday.img of="$CARD" bs=4M conv=fsync status=none
    expect 3 bootshift clone -y --update "$CARD" drive.img
    assert_said 'only drive.img has /home/pi/thesis'
}

test_an_ext4_that_is_put_back_takes_no_later_file_off_the_spare() { check_a_restored_source ext4; }
test_a_btrfs_that_is_put_back_takes_no_later_file_off_the_spare() { check_a_restored_source btrfs; }
test_an_xfs_that_is_put_back_takes_no_later_file_off_the_spare() { check_a_restored_source xfs; }

test_nor_does_a_source_that_is_updated_from_an_older_copy() {
    make_pair
    expect 0 bootshift clone -y card.img monday.img
    on card.img sh -c 'seq 7 >srv/thesis'
    update
    expect 0 bootshift clone -y --update --allow newer-target monday.img card.img
    assert_guarded /srv/thesis
}

write_diary_on() { on "$1" sh -c 'date +%N >>srv/diary'; }

test_an_older_version_that_came_by_way_of_another_disk_is_replaced() {
    make_pair
    expect 0 bootshift clone -y --root-size 150M spare.img third.img
    for _ in 1 2; do
        write_diary_on card.img
        update
        expect 0 bootshift clone -y --update spare.img third.img
    done
    write_diary_on card.img
    expect 0 bootshift clone -y --update card.img third.img
    update
    expect 0 bootshift clone -y third.img restored.img
    write_diary_on restored.img
    expect 0 bootshift clone -y --update restored.img spare.img
}

test_a_file_that_only_the_disk_between_had_is_guarded() {
    make_pair
    write_diary_on spare.img
    expect 0 bootshift clone -y --root-size 150M spare.img third.img
    expect 3 bootshift clone -y --update card.img third.img
    assert_said 'only third.img has /srv/diary'
}

test_files_of_a_data_partition_are_known_after_they_have_gone_into_the_root() {
    make_pair
    truncate -s 400M drive.img
    expect 0 bootshift clone -y --data /srv --root-size 150M card.img drive.img
    mount_partition drive.img 3 data
    echo new >data/diary
    umount data
    expect 0 bootshift clone -y --update drive.img spare.img
    expect 0 bootshift clone -y --update drive.img card.img
    write_diary_on card.img
    level
}
