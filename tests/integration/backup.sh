# shellcheck shell=bash disable=SC2153 # sim_pair sets CARD and DRIVE
# `backup`: spares, images and dated images, their timers, and what `status` and a login say of them.
. "$ROOT/tests/integration/lib/life.sh"
. "$ROOT/tests/integration/lib/layouts.sh"

# back_up STATUS SOURCE ARGUMENT...
back_up() { expect "$1" on_board backup -J --from "${@:2}"; }
dated_images() { find "$1" -name 'backup-*.img' | sort; }
add_photos() { on_root "$1" sh -c 'mkdir photos && cd photos && seq 400 | xargs touch'; }

# What a login says on that day.
reminder_on() {
    sed "s#/var/lib/bootshift#$WORK/state#; s#date +%s#date -d '$1' +%s#" sysroot/etc/profile.d/bootshift-backup.sh >reminder
    sh -ic '. ./reminder' 2>/dev/null | tr -d '\n'
}

test_a_spare_is_found_by_its_identity_and_follows_a_move() {
    local spare other before
    set_up rpi4 raspios_bookworm
    spare=$(add_another spare)
    on_root "$card" sh -c 'mkdir scratch && echo big >scratch/file'
    back_up 3 "$card" "$spare"
    assert_said 'no terminal to ask on'
    back_up 0 "$card" "$spare" -y --exclude /scratch --root-size 100M

    # The two swap their letters.
    other=$(add_another other)
    cp --sparse=always spare.img swapped
    dd if=swapped of="$other" bs=1M conv=sparse,fsync status=none
    echo ,,83 | sfdisk -q --no-tell-kernel --wipe always --label dos "$spare" 2>/dev/null
    sfdisk -q --no-tell-kernel --disk-id "$spare" 0x0badf00d >/dev/null
    before=$(digest "$spare")
    without "$other" back_up 3 "$card" "$spare" -y
    assert_said "is another disk now"
    expect 0 on_board status -J
    assert_json '.backups[0].last_result == "failed" and any(.notes[]; .code == "backup-failed")'

    migrate
    first_boot_with "$drive" /boot/firmware 0
    write_diary "$drive" moved
    back_up 0 "$drive" "$spare"
    assert_json ".target.path == \"$other\" and .backup.last_result == \"ok\" and .backup.source == null"
    assert_equal "$(digest "$spare")" "$before" "the disk that took the spare's letter"
    assert_equal "$(diary_on "$other")" moved
    assert_no_file "$other" 2 /scratch/file
    back_up 2 "$drive" 1 --root-size 90M
    back_up 3 "$card" 1
    assert_json '.error.allow != null'
}

# assert_series_works DIRECTORY: leaves three runs behind it, with two images.
assert_series_works() {
    local day images
    echo mine >"$1/backup-2001-01-01-000000.img.txt"
    for day in monday tuesday wednesday; do
        write_diary "$card" $day
        back_up 0 "$card" "$1" --keep 2 -y
    done
    mapfile -t images < <(dated_images "$1")
    assert_equal "$(diary_on "${images[0]}") $(diary_on "${images[1]}") ${#images[@]}" 'tuesday wednesday 2'
    assert_equal "$(find "$1" -type f | wc -l)" 4 "the images, their list and the owner's file"
    assert_pi_copy "$card" "${images[1]}"
}

# No guard may cost an image, and its advice names one that is there.
assert_series_is_guarded() {
    local before
    before=$(dated_images "$1")
    on_root "$card" rm -r photos
    back_up 3 "$card" "$1"
    assert_json '.error.allow == "mass-deletion"'
    assert_said "diff --deleted $WORK/${before##*$'\n'} "
    assert_equal "$(dated_images "$1")" "$before"
}

test_dated_images_without_reflinks() {
    local oldest
    set_up rpi4 raspios_bookworm
    add_photos "$card"
    mount_at tmpfs share -t tmpfs
    assert_series_works share
    assert_series_is_guarded share

    oldest=$(dated_images share | head -n 1)
    cp card.img "$oldest"
    back_up 0 "$card" share --allow mass-deletion
    assert_json '.deleted == []'
    [ -e "$oldest" ] || fail "a file that took an image's name was deleted"

    umount share
    back_up 3 "$card" share
    assert_said "$WORK/share is not mounted"
    sys_put etc/fstab "//nas/backups $WORK/nas cifs nofail 0 0"
    mkdir nas
    back_up 3 "$card" nas/first.img -y
    assert_said "$WORK/nas is not mounted"
    assert_equal "$(find share nas -type f)" ""
}

test_dated_images_share_their_blocks_and_follow_a_move() {
    set_up rpi4 raspios_bookworm
    add_photos "$card"
    on_root "$card" dd if=/dev/urandom of=film bs=1M count=10 status=none
    truncate -s 400M share.img
    mkfs.xfs -q share.img
    mount_at share.img share -o loop
    assert_series_works share
    assert_json '.bytes_written < 5000000'

    migrate
    first_boot_with "$drive" /boot/firmware 0
    write_diary "$drive" moved
    back_up 0 "$drive" share
    assert_equal "$(diary_on "$(result .image)")" moved
    assert_json ".bytes_written < $(stat -c %s "$BOOTSHIFT") + 5000000" # the move has left a copy of the program
    assert_json 'all(.notes[]; .remedy // "" | contains("switch") | not)'
    card=$drive assert_series_is_guarded share
}

test_an_image_that_is_made_anew_does_not_lose_a_partition() {
    ROOT_NUMBER=2
    make_board rpi4
    tweak_tree() { rm tree/root/home/pi/photos.bin; }
    make_data_disk card.img 180M 1
    mkdir share
    back_up 0 card.img share --keep 1 -y
    back_up 0 card.img one.img.zst -y
    write_diary card.img later
    back_up 0 card.img one.img.zst
    on_root card.img sed -i /srv/d etc/fstab
    sfdisk -q --delete card.img 3
    back_up 3 card.img share
    assert_said '/film on partition 3'
    back_up 3 card.img one.img.zst
    assert_said '/film on partition 3'
}

test_the_timer_and_the_reminder() {
    local units=sysroot/etc/systemd/system
    set_up rpi4 raspios_bookworm
    mount_at tmpfs 'my share' -t tmpfs
    back_up 3 "$card" 'my share/board.img' -y --every daily
    assert_said 'needs systemd'
    mkdir -p sysroot/run/systemd/system
    back_up 2 "$card" 'my share/board.img' -y --every daily --encrypt --unlock ssh
    assert_said 'add --key-file'
    back_up 2 "$card" 'my share/board.img' -y --every daily --encrypt --unlock ssh --key-file <(echo sesame)
    assert_said 'still there at night'
    back_up 0 "$card" 'my share/board.img' -y --every daily
    grep -qFx "Wants=$(systemd-escape -p --suffix mount "$WORK/my share")" $units/bootshift-backup-1.service
    grep -qx 'ExecStart=.* /usr/local/lib/bootshift-backup/bin/bootshift backup --scheduled 1 --state-dir .*' $units/bootshift-backup-1.service
    cmp "$BOOTSHIFT" sysroot/usr/local/lib/bootshift-backup/bin/bootshift
    assert_equal "$(systemctl --root sysroot is-enabled bootshift-backup-1.timer)" enabled
    assert_equal "$(reminder_on tomorrow)" ""
    assert_contains "$(reminder_on '2 days')" 'IS OVERDUE'

    on_root "$card" sh -c "mkdir -p var/lib/bootshift && cp -r $WORK/state/backups var/lib/bootshift && cp -r $WORK/sysroot/etc ."
    expect 0 bootshift clone -y --hostname shed "$card" shed.img
    assert_equal "$(on_root shed.img find etc/systemd var/lib ! -type d -path '*backup*')" "" "a second board's backups"

    back_up 0 "$card" 1 --every weekly
    assert_equal "$(reminder_on '7 days')" ""
    mount -o remount,ro 'my share'
    back_up 3 "$card" 1 --scheduled
    assert_contains "$(reminder_on now)" 'HAS FAILED'

    back_up 0 "$card" 'my share/board.img' --every off
    assert_equal "$(find sysroot/etc sysroot/usr -name '*bootshift*')" ""
    expect 0 on_board status
    assert_said 'without a timer'
    back_up 0 "$card" 1 --forget
    expect 0 on_board status -J
    assert_json '.backups == []'
}

test_a_spare_that_was_pulled_during_its_update_is_still_the_backup() {
    local ROOT_NUMBER=2 line
    make_board rpi4
    make_pi_card card.img
    truncate -s 300M drive.img
    sim_pair
    back_up 0 "$CARD" "$DRIVE" -y
    expect 0 on_board backup --from "$CARD" 1
    line=$(grep -n -m 1 '^Putting the new data' err | cut -d: -f1)
    write_diary "$CARD" today
    sim after-lines "$line" after-requests 4 gone drive
    on_board backup --from "$CARD" 1 2>sim/log >/dev/null && fail "the drive was pulled, yet the backup succeeded"
    sim heal
    assert_no_table "$DRIVE"
    back_up 0 "$CARD" "$DRIVE"
    assert_equal "$(diary_on "$DRIVE")" today
}

test_a_layout_is_kept_up_after_the_system_has_got_another() {
    local target drive
    make_board rpi4
    # shellcheck disable=SC2317 # make_data_disk calls it
    tweak_tree() { equip_for_btrfs; }
    make_data_disk card.img
    mount_at tmpfs share -t tmpfs
    back_up 0 card.img share -y --keep 1 --skip 3 --shrink
    back_up 0 card.img spare.img -y --skip 3 --root-size 60M --data /home
    drive=$(blank drive 900M)
    expect 0 bootshift clone -y --fs btrfs card.img "$drive"
    in_system_of "$drive" tee home/pi/diary <<<moved
    mkdir old
    defer umount -R "$WORK/old"
    for target in share spare.img; do
        back_up 0 "$drive" $target
        assert_json '.plan.skipped == [3]'
        expect 0 bootshift mount "$(result '.image // .target.path')" old
        assert_equal "$(<old/home/pi/diary) $(ls old/srv)" 'moved '
        mountpoint -q old/home || fail "/home is neither a subvolume nor a partition in $target"
        umount -R old
    done
}

test_an_exact_image_gives_way_after_a_deletion() {
    make_board rpi4
    other_root_card btrfs mkfs.btrfs -q
    cp -a tree/root/. top
    mount_at tmpfs share -t tmpfs
    # shellcheck disable=SC2153 # other_root_card sets it
    back_up 0 "$CARD" share -y --keep 1 --keep-ids
    rm top/home/pi/photos.bin
    back_up 0 "$CARD" share
}
