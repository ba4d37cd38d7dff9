# shellcheck shell=bash
# Levelling a copy with its source in place, as the catch-up and the way back with the data do.

# followed_clone [clone options]: of a mounted card with a database.
followed_clone() {
    make_pi_card card.img
    mount_partition card.img 2 root
    head -c 40M /dev/urandom >root/var/lib/database
    sync -f root
    start_follower card.img
    expect 0 bootshift clone -y "$@" card.img drive.img
}

work_on_the_card() {
    "$BUILD/tests/tools/pager" root/var/lib/database 10000 20 >/dev/null
    echo "$RANDOM" >root/home/pi/new
    echo "# $RANDOM" | mcopy -oi card.img@@4M - ::/usercfg.txt
}

assert_level() {
    mount_partition drive.img 2 copy ro
    assert_same_tree root copy "$@"
    cmp root/etc/fstab copy/etc/fstab
    umount copy
    assert_clean drive.img 2
    assert_equal "$(read_file drive.img 1 /usercfg.txt)" "$(read_file card.img 1 /usercfg.txt)"
}

check_followed_level() {
    followed_clone "$@"
    for _ in 1 2; do
        work_on_the_card
        expect 0 file_sync measure card.img drive.img
        (($(sync_fact due) > 60000)) || fail "only $(sync_fact due) bytes are due"
        expect 0 file_sync run card.img drive.img
        assert_equal "$(sync_fact followed) $(sync_fact changed)" '2 '
        (($(sync_fact read) < 2000000)) || fail "it read $(sync_fact read) bytes"
        assert_level
    done
}

test_marks_spare_the_reading_after_a_block_copy() { check_followed_level; }
test_marks_spare_the_reading_after_a_file_copy() { check_followed_level --root-size 150M; }

test_without_complete_marks_it_compares() {
    followed_clone
    echo 0 >"$(trace_instance "$FOLLOWER")/tracing_on"
    work_on_the_card
    sync -f root
    echo 1 >"$(trace_instance "$FOLLOWER")/tracing_on"
    expect 0 file_sync run card.img drive.img
    assert_equal "$(sync_fact followed)" ''
    (($(sync_fact written) < 1000000)) || fail "it wrote $(sync_fact written) bytes"
    assert_level

    file_sync stop card.img
    work_on_the_card
    start_follower card.img
    expect 0 file_sync run card.img drive.img
    assert_equal "$(sync_fact followed)" ''
    assert_level
}

# The first run must compare, and the one after it may follow again.
assert_compares_once() {
    local followed
    for followed in '' 2; do
        work_on_the_card
        expect 0 file_sync run "$card" drive.img
        assert_equal "$(sync_fact followed)" "$followed" "the followed partitions"
        assert_level
    done
}

# followed_device: as followed_clone, of $card, which has room after its root. Its mounts are shared, as under systemd.
followed_device() {
    share_mounts
    make_pi_card card.img
    truncate -s +200M card.img
    truncate -s 1G drive.img
    card=$(attach card.img)
    mount_at "${card}p2" root
    head -c 40M /dev/urandom >root/var/lib/database
    start_follower "$card"
    expect 0 file_sync clone "$card" drive.img
}

grow_partition() {
    echo ', +' | sfdisk -q --no-reread --no-tell-kernel -N 2 "$card"
    partx -u "$card"
}

test_it_compares_after_the_mounted_partition_has_grown() {
    followed_device
    grow_partition
    assert_compares_once
}

test_it_compares_after_the_filesystem_has_grown() {
    followed_device
    umount root
    wait_until 10 e2fsck -fp "${card}p2"
    grow_partition
    resize2fs "${card}p2"
    mount "${card}p2" root
    # Past the old end, a file gets new content under its old size.
    fallocate -l 160M root/filler
    head -c 20M /dev/urandom >root/late
    rm root/filler
    expect 0 file_sync run "$card" drive.img
    assert_equal "$(sync_fact followed)" ''
    head -c 20M /dev/urandom | dd of=root/late conv=notrunc status=none
    expect 0 file_sync run "$card" drive.img
    assert_equal "$(sync_fact followed)" 2
    assert_level
}

test_it_compares_after_the_card_was_in_another_machine() {
    followed_device
    umount root
    wait_until 10 e2fsck -p "${card}p2"
    cp --sparse=always card.img travelling.img
    mount_partition travelling.img 2 elsewhere
    echo 'written there' >>elsewhere/etc/os-release
    umount elsewhere
    dd if=travelling.img of=card.img bs=1M conv=notrunc status=none
    blockdev --flushbufs "$card" "${card}p2"
    mount "${card}p2" root
    assert_compares_once
}

test_the_owners_edits_are_set_aside() {
    followed_clone
    mount_partition drive.img 2 copy
    echo edited >>copy/etc/os-release
    echo added >copy/home/pi/notes
    echo record >copy/var/lib/record
    rm copy/home/pi/photos.bin
    umount copy
    echo overclock | mcopy -oi drive.img@@4M - ::/config.txt
    work_on_the_card
    expect 0 file_sync run card.img drive.img --aside /aside --spare /var/lib/record
    assert_equal "$(sync_fact changed)" 1:/config.txt,2:/etc/os-release,2:/home/pi/notes
    assert_level --exclude /aside --exclude /var/lib/record
    assert_equal "$(read_file drive.img 2 /aside/etc/os-release | tail -n 1) $(read_file drive.img 2 /aside/home/pi/notes)" 'edited added'
    assert_equal "$(read_file drive.img 1 /aside/config.txt) $(read_file drive.img 2 /var/lib/record)" 'overclock record'
    assert_equal "$(read_file drive.img 1 /config.txt)" "$(cat tree/boot/config.txt)"
    expect 0 file_sync run card.img drive.img --aside /aside --spare /var/lib/record
    assert_equal "$(sync_fact changed)" ''
}

test_only_changed_directories_of_the_drive_are_read() {
    make_pi_card card.img
    mount_partition card.img 2 root
    mkdir -p root/srv/{quiet,a/b/{new,moved,emptied,linked,spared}}
    tee root/srv/{quiet,a/b/{moved,emptied,linked,spared}}/file <<<old >/dev/null
    start_follower card.img
    expect 0 file_sync clone card.img drive.img
    local run=(noting_listings "$BUILD/tests/drivers/file_sync" run card.img drive.img --aside /aside --spare /aside --spare /srv/kept)

    mount_partition drive.img 2 copy
    echo mine >copy/srv/a/b/new/notes
    mv copy/srv/a/b/spared copy/srv/kept
    rm copy/srv/a/b/emptied/file
    umount copy
    echo later >root/srv/a/b/spared/file
    expect 0 "${run[@]}"
    assert_equal "$(sync_fact changed) $(times_listed quiet)" '2:/srv/a/b/new/notes 0'
    assert_level --exclude /aside --exclude /srv/kept
    assert_equal "$(read_file drive.img 2 /aside/srv/a/b/new/notes) $(read_file drive.img 2 /srv/kept/file)" 'mine old'

    # The file's other name is in a directory that has not changed.
    mount_partition drive.img 2 copy
    ln copy/srv/a/b/linked/file copy/srv/second
    echo edited >copy/srv/second
    mv copy/srv/a/b/moved copy/srv/a/elsewhere
    umount copy
    expect 0 "${run[@]}"
    assert_equal "$(sync_fact changed)" 2:/srv/a/b/linked/file,2:/srv/second
    assert_level --exclude /aside --exclude /srv/kept

    mount_partition drive.img 2 copy
    chmod 600 copy/srv/quiet/file
    umount copy
    expect 0 "${run[@]}"
    assert_level --exclude /aside --exclude /srv/kept
}

test_what_is_set_aside_stays_private_and_follows_no_link() {
    followed_clone
    mount_partition drive.img 2 copy
    install -d -m 700 copy/root
    mkdir -m 755 copy/aside
    echo edited >>copy/home/pi/photos.bin
    ln -s /etc copy/home/pi/link
    umount copy
    chmod 700 root/home/pi
    expect 0 file_sync run card.img drive.img --aside /aside
    mount_partition drive.img 2 copy
    cmp <(tail -c 7 copy/aside/home/pi/photos.bin) <<<edited
    (cd copy && expect 1 setpriv --reuid 4242 --regid 4242 --clear-groups test -r aside/home/pi/photos.bin)
    umount copy
    mkdir root/home/pi/link
    expect 0 file_sync run card.img drive.img --aside /aside
    mount_partition drive.img 2 copy
    echo planted >copy/home/pi/link/ld.so.preload
    umount copy
    expect 0 file_sync run card.img drive.img --aside /aside --spare /etc
    assert_no_file drive.img 2 /etc/ld.so.preload
    assert_equal "$(read_file drive.img 2 /aside/home/pi/link.2/ld.so.preload)" planted
}

test_files_on_fat_keep_their_names_and_times() {
    followed_clone
    mkdir -p 'new/d[1]'
    echo odd >'new/d[1]/ä [b].txt'
    : >new/empty
    touch -d '2020-02-02 10:00 UTC' 'new/d[1]/ä [b].txt' new/empty
    TZ=UTC LC_ALL=C.UTF-8 mcopy -smi card.img@@4M new ::/
    echo 'of a run that was cut short' | mcopy -i drive.img@@4M - ::/bootshft.new
    expect 0 file_sync run card.img drive.img --aside /aside
    assert_equal "$(sync_fact changed)" ''
    mkdir back
    TZ=UTC LC_ALL=C.UTF-8 mcopy -smi drive.img@@4M ::/new back
    diff -r new back/new
    assert_equal "$(stat -c %Y back/new/empty back/new/d*/*)" "$(stat -c %Y new/empty new/d*/*)"
    assert_no_file drive.img 1 /bootshft.new
}

test_a_large_file_on_fat_that_keeps_its_size_and_time_follows() {
    followed_clone
    local turn
    for turn in first second; do
        echo "$turn" >settings
        truncate -s 128K settings
        touch -d '2020-02-02 10:00 UTC' settings
        mcopy -moi card.img@@4M settings ::/
        expect 0 file_sync run card.img drive.img
    done
    read_file drive.img 1 /settings | cmp - settings
}

test_back_to_a_card_that_is_mounted() {
    followed_clone
    echo late >root/home/pi/late
    mount_partition drive.img 2 drive
    "$BUILD/tests/tools/pager" drive/var/lib/database 10000 20 >/dev/null
    mv drive/home/pi/photos.bin drive/home
    expect 0 file_sync run drive.img card.img
    assert_contains "$(sync_fact changed)" 2:/home/pi/late
    (($(sync_fact written) < 1000000)) || fail "it wrote $(sync_fact written) bytes"
    assert_same_tree drive root
}

test_no_room_is_refused_first() {
    followed_clone --root-size 100M
    head -c 60M /dev/urandom >root/bulk
    local before
    before=$(digest drive.img)
    expect 3 file_sync measure card.img drive.img
    assert_said 'too small'
    assert_equal "$(digest drive.img)" "$before"
    expect 1 file_sync run card.img drive.img
    assert_said 'too small'
    assert_no_file drive.img 2 /bulk
}

test_a_power_cut_at_any_point() {
    followed_clone
    sim_start drive=drive.img
    local drive point
    drive=$(sim_attach drive)
    sim volatile drive
    for point in 3 12 25 40 60; do
        work_on_the_card
        mv root/home "root/home$point"
        cp -r "root/home$point" root/home
        rm -r "root/home$point"
        (
            sim after-requests "$point" cut "$BASHPID" "$point"
            exec "$BUILD/tests/drivers/file_sync" run card.img "$drive"
        ) >/dev/null 2>&1 || true
        wait_until 60 has_no_loop_on "$drive"
        sim heal
        expect 0 file_sync run card.img "$drive" --aside /aside
        assert_equal "$(sync_fact changed)" '' "after a cut at $point"
        assert_level
    done
}

test_only_writes_after_the_snapshot_are_marked() {
    make_pi_card card.img
    mount_partition card.img 2 root
    start_follower card.img
    head -c 40M /dev/urandom >root/var/lib/database
    expect 0 file_sync clone card.img drive.img
    work_on_the_card
    # A SMART query, as the tracer shows one.
    echo 'block_rq_complete: 7,0 N () 18446744073709551615 + 1 [0]' >"$(trace_instance "$FOLLOWER")/trace_marker"
    expect 0 file_sync run card.img drive.img --aside /aside
    assert_equal "$(sync_fact followed) $(sync_fact changed)" '2 '
    (($(sync_fact read) < 2000000)) || fail "it read $(sync_fact read) bytes"
    assert_level
}

test_a_card_that_lost_power_is_refused() {
    followed_clone
    sync -f root
    cp --sparse=always card.img pulled.img
    expect 1 file_sync run pulled.img drive.img
    assert_said 'not cleanly unmounted'
}
