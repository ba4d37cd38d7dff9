# shellcheck shell=bash
# A file that both disks have had goes from the copy only if somebody deleted it on purpose.

# shellcheck source=tests/integration/lib/nights.sh
. "$ROOT/tests/integration/lib/nights.sh"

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

test_a_snapshot_that_was_taken_on_the_spare_is_guarded() {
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
    on card.img sh -c 'mkdir -p srv/quiet srv/busy && seq 9999 >srv/quiet/cut && echo one >srv/quiet/file && echo three >srv/busy/file'
    expect 0 bootshift clone -y "$@" card.img spare.img
    damage 'clri /srv/quiet/file'
    assert_guarded /srv/quiet/file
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
