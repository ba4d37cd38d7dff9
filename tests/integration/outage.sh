# shellcheck shell=bash
# Files that only the disk which the board has left holds: they are told of, and guarded.
. "$ROOT/tests/integration/lib/life.sh"

# The card starts in the drive's place.
have_outage() {
    start_from "$card"
    without "$drive" expect 4 on_board verify --first-boot
}

# With the ctime that a board without a clock would give it.
write_in_1970() {
    on_root "$card" sh -c "mkdir -p \$(dirname .$1) && echo only >.$1"
    debugfs -wR "set_inode_field $1 ctime 19700102" "$card?offset=$(partition_start "$card" "$ROOT_NUMBER")" 2>/dev/null
    sync "$card"
}

test_an_outage_is_told_until_the_owner_acts() {
    local parted
    set_up_rock 'nvme mmc1 mmc0'
    migrate
    parted=$(result .switch.snapshot)
    arrive_on "$drive"
    on_root "$drive" sh -c 'echo newer >etc/hostname'
    sleep 1.1
    have_outage
    assert_contains "$(flat_message_on "$card")" "the drive did not appear. The two parted at $parted"
    assert_contains "$(flat_message_on "$card")" cable
    write_in_1970 /home/pi/photo.jpg
    on_root "$card" sh -c 'mkdir -p var/log && echo booted >var/log/syslog && install -d -m 700 root && echo x >root/secret-name'

    start_from "$drive"
    expect 4 on_board verify --first-boot
    assert_contains "$(flat_message_on "$drive")" "2 files, such as /home/pi/photo.jpg, /root/.... The two parted at $parted"
    assert_lacks "$(flat_message_on "$drive")" 'may come out'
    without "$card" expect 4 on_board verify --first-boot
    expect 0 on_board status -J
    assert_json ".migration | .parted == \"$parted\" and .card.data < .card_restarted and .stranded.files == 2"
    assert_json 'any(.notes[]; .code == "stranded-files")'
    expect 4 on_board diff -J "$card"
    assert_json '[.files[] | .path] == ["/home/pi/photo.jpg", "/root/secret-name"] and .files[0].kind == "new"'
    expect 3 on_board wipe -y "$card"
    assert_said /home/pi/photo.jpg

    expect 0 on_board verify --dismiss
    arrive_on "$drive"
    assert_contains "$(flat_message_on "$drive")" 'may come out'
    expect 0 on_board wipe -n "$card"
    write_diary "$card" 'a second outage'
    start_from "$drive"
    expect 4 on_board verify --first-boot
    start_from "$drive"
    expect 0 on_board wipe -y --allow newer-target "$card"
    arrive_on "$drive"
}

test_copying_the_files_over_ends_the_warning() {
    set_up rpi4 raspios_bookworm
    migrate
    first_boot_with "$drive" /boot/firmware 0
    expect 0 on_board diff "$card"
    start_from "$card"
    expect 4 on_board verify --first-boot
    assert_lacks "$(flat_message_on "$card")" cable
    write_diary "$card" outage
    mcopy -i "$card@@$(partition_start "$card" 1)" - '::Wi-Fi passwörd.txt' <<<secret
    sync "$card"
    first_boot_with "$drive" /boot/firmware 4
    expect 4 on_board diff -J "$card"
    assert_json '[.files[] | .partition] == [1, 2]'
    write_diary "$drive" outage
    mcopy -i "$drive@@$(partition_start "$drive" 1)" - '::Wi-Fi passwörd.txt' <<<secret
    sync "$drive"
    first_boot_with "$drive" /boot/firmware 0
}

test_a_drive_whose_trial_was_given_up_is_told_of_and_guarded() {
    set_up rpi4 raspios_bookworm
    start_from "$card"
    migrate
    write_diary "$drive" 'during the trial'
    start_from "$card"
    expect 4 on_board verify --first-boot
    assert_equal "$(state_on "$card")" failed
    assert_contains "$(flat_message_on "$card")" 'THE CARD LACKS: 1 file, such as /diary'
    expect 3 on_board wipe -y "$drive"
    assert_said 'only the drive has /diary'
    expect 4 on_board verify --dismiss
    assert_lacks "$(flat_message_on "$card")" LACKS
    expect 0 on_board wipe -y "$drive"
}

test_a_photo_that_was_put_on_the_old_card_is_not_overwritten() {
    set_up odroid-xu4 armbian
    on_root "$card" sh -c 'echo old >deleted-later && echo old >changed-later'
    migrate
    arrive_on "$drive"
    on_root "$drive" sh -c 'rm deleted-later && echo new >changed-later'
    expect 0 on_board rollback -n --with-data
    write_in_1970 /home/pi/photo.jpg
    expect 3 on_board rollback -y --with-data
    assert_said 'only the card has /home/pi/photo.jpg'
    on_root "$card" rm home/pi/photo.jpg
    # An edit that keeps the size and the time, as a tag editor's does.
    on_root "$card" sh -c 'cp -p changed-later model && echo odd >changed-later && touch -r model changed-later; rm model'
    expect 3 on_board rollback -y --with-data
    assert_said 'only the card has /changed-later'
}

test_diff_compares_any_copy_with_its_source() {
    make_distro raspios_bookworm card.img
    expect 0 bootshift clone -y card.img blocks.img
    expect 0 bootshift clone -y --shrink card.img files.img
    local copy
    on_root card.img sh -c 'echo newer >etc/hostname'
    for copy in blocks.img files.img; do
        expect 0 bootshift diff "$copy" --from card.img
        write_diary "$copy" mine
        expect 4 bootshift diff -J "$copy" --from card.img
        assert_json '[.files[] | .path] == ["/diary"]'
        expect 4 bootshift diff -J card.img --from "$copy"
        assert_json '[.files[] | .path] == ["/etc/hostname"]'
    done
    expect 3 bootshift diff card.img --from card.img
}

# generate DISK: what its generator makes at a boot, in units/.
generate() {
    mount_partition "$1" "$ROOT_NUMBER" system
    rm -rf units
    mkdir units
    [ ! -e system/etc/systemd/system-generators/bootshift-ssh-only ] ||
        unshare -m sh -c 'mount --bind system/etc /etc && exec system/etc/systemd/system-generators/bootshift-ssh-only . units .'
    umount system
}

test_an_old_card_can_start_ssh_alone() {
    set_up odroid-xu4 armbian
    on_root "$card" sh -c 'mkdir -p etc/systemd/system/multi-user.target.wants && cd etc/systemd/system/multi-user.target.wants &&
        ln -s /lib/systemd/system/ssh.service /lib/systemd/system/postgresql.service /lib/systemd/system/wg-quick@home.service .'
    expect 0 on_board migrate -n --no-bench --from "$card" "$drive"
    assert_said '--fallback normal'
    expect 2 on_board migrate -n --fallback ssh --from "$card" "$drive"
    expect 0 on_board migrate -Jy --no-bench --fallback ssh-only --from "$card" "$drive"
    assert_json '.switch.fallback == "ssh-only" and any(.notes[]; .code == "no-ssh")'
    generate "$card"
    assert_equal "$(ls units)" '' 'before the good boot'
    arrive_on "$drive"
    assert_no_file "$drive" "$ROOT_NUMBER" /etc/systemd/system-generators/bootshift-ssh-only
    generate "$card"
    assert_contains "$(cat units/default.target)" 'bootshift-first-boot.service wg-quick@home.service ssh.service'
    assert_lacks "$(cat units/default.target)" postgresql
    expect 0 on_board rollback -y
    generate "$card"
    assert_equal "$(ls units)" '' 'after the rollback'
}

test_the_record_is_as_private_as_the_boot_file_that_it_keeps() {
    set_up odroid-xu4 armbian
    on_root "$card" chmod 600 ".$BOOT_FILE"
    migrate
    assert_equal "$(on_root "$card" stat -c %a var/lib/bootshift/migration.json) $(stat -c %a state/migration.json)" '600 600'
}
