# shellcheck shell=bash
# No update, and no return of the data, costs the only copy of a file or the only system that starts.
. "$ROOT/tests/integration/lib/life.sh"

# in_root DISK COMMAND...: of a Pi's card or its copy.
in_root() { ROOT_NUMBER=2 on_root "$@"; }

make_card_and_spare() {
    make_pi_card card.img
    [ $# = 0 ] || in_root card.img "$@"
    expect 0 bootshift clone -y card.img spare.img
}

check_root() { e2fsck -fy "$1?offset=$(partition_start "$1" 2)" >/dev/null 2>&1; }

test_a_file_on_a_spare_that_was_checked_is_kept() {
    make_card_and_spare
    check_root spare.img
    in_root spare.img tee home/pi/only <<<only
    check_root spare.img
    refused /home/pi/only spare.img clone -qy --update card.img spare.img
    expect 4 bootshift diff -J --from card.img spare.img
    assert_json '[.files[].path] == ["/home/pi/only"]'
    in_root card.img tee home/pi/only <<<only
    expect 0 bootshift clone -qy --update card.img spare.img
}

test_a_file_that_is_only_in_the_spares_journal_is_kept() {
    make_card_and_spare
    remember_root spare.img
    in_root spare.img tee home/pi/only <<<only
    cut_power spare.img
    refused /home/pi/only spare.img clone -qy --update card.img spare.img
    refused /home/pi/only spare.img clone -qy card.img spare.img
    expect 4 bootshift diff --from card.img spare.img
    assert_said /home/pi/only
}

test_a_file_on_the_spares_boot_partition_is_kept() {
    make_card_and_spare
    mcopy -i spare.img@@4M - ::/Notes.txt <<<only
    refused /Notes.txt spare.img clone -qy --update card.img spare.img
}

test_what_was_left_out_is_not_deleted_on_the_way_back() {
    make_pi_card card.img
    in_root card.img sh -c 'mkdir photos && echo only >photos/a.jpg'
    expect 0 bootshift clone -y --exclude /photos card.img drive.img
    refused /photos/a.jpg card.img clone -qy --update drive.img card.img
    expect 0 bootshift clone -qy --update --exclude /photos drive.img card.img
    assert_equal "$(read_file card.img 2 /photos/a.jpg)" only
}

test_a_file_written_to_the_card_after_its_clone_is_kept() {
    make_card_and_spare
    in_root card.img tee home/pi/later <<<only
    refused /home/pi/later card.img clone -qy --update spare.img card.img
}

test_another_board_from_the_same_download_is_a_stranger() {
    make_pi_card card.img
    cp --sparse=always card.img other.img
    sfdisk -q --disk-id other.img 0x0badcafe
    in_root other.img sed -i "s/$(disk_id card.img)/0badcafe/" etc/fstab
    read_file card.img 1 /cmdline.txt | sed "s/$(disk_id card.img)/0badcafe/" | mcopy -o -i other.img@@4M - ::/cmdline.txt
    in_root card.img tee etc/machine-id <<<11111111111111111111111111111111
    in_root other.img tee etc/machine-id <<<22222222222222222222222222222222
    expect 0 bootshift clone -y card.img spare.img
    refused 'not a clone of' spare.img clone -qy --update other.img spare.img
    cp --sparse=always card.img twin.img
    in_root twin.img tee etc/machine-id <<<33333333333333333333333333333333
    refused "another board's system" spare.img clone -qy --update twin.img spare.img
    expect 0 bootshift clone -qy --update card.img spare.img
}

test_a_date_in_the_future_is_in_nobodys_way() {
    make_pi_card card.img
    in_root card.img tee home/pi/ahead <<<ahead
    debugfs -wR 'set_inode_field /home/pi/ahead ctime 20370101' "card.img?offset=$(partition_start card.img 2)"
    expect 0 bootshift clone -y card.img spare.img
    in_root spare.img cat home/pi/ahead
    in_root card.img rm home/pi/ahead
    expect 0 bootshift clone -qy --update card.img spare.img
    assert_no_file spare.img 2 /home/pi/ahead
}

test_a_source_without_its_libraries_replaces_no_copy() {
    make_card_and_spare
    in_root card.img sh -c 'rm -r lib*/ld-*'
    refused '--allow broken-source' spare.img clone -qy --update card.img spare.img
}

test_a_drive_that_lost_usr_does_not_replace_the_card() {
    set_up rpi4 raspios_bookworm
    migrate
    first_boot_with "$drive" /boot/firmware 0
    on_root "$drive" rm -r usr
    power_down
    local before
    before=$(digest "$card")
    expect 3 on_board rollback -y --with-data --from "$card"
    assert_equal "$(digest "$card")" "$before" 'the card'
    expect 0 on_board rollback -y --from "$card"
    assert_boots_alone "$card"
    expect 3 on_board switch -y --from "$card" "$drive"
}

test_a_mass_deletion_does_not_reach_the_spare() {
    make_card_and_spare sh -c 'mkdir home/pi/mail && seq 400 | split -l 1 - home/pi/mail/'
    in_root card.img mv home/pi/mail home/pi/post
    expect 0 bootshift clone -qy --update card.img spare.img
    in_root card.img sh -c 'rm home/pi/post/a?'
    expect 0 bootshift clone -qy --update card.img spare.img
    in_root card.img rm -r home/pi/post
    refused 'would delete 374 of' spare.img clone -qy --update card.img spare.img
    assert_said '--allow mass-deletion'
    expect 0 bootshift diff --from card.img spare.img
    assert_said 'deleted 374 of them'
    expect 4 bootshift diff -J --deleted --from card.img spare.img
    assert_json '.count == 374 and all(.files[]; .kind == "deleted")'
    expect 0 bootshift clone -qy --update --allow mass-deletion card.img spare.img
    assert_same_files card.img spare.img 2
}

test_a_spare_follows_its_system_to_a_later_drive() {
    local larger spare
    set_up_rock 'nvme usb mmc1 mmc0'
    migrate
    arrive_on "$drive"
    truncate -s 160M spare.img
    spare=spare.img
    expect 0 on_board clone -y "$drive" "$spare"
    larger=$(add_another larger)
    expect 0 on_board migrate -y --no-bench --from "$drive" "$larger"
    arrive_on "$larger"
    write_diary "$larger" newest
    expect 3 on_board clone -qy --update "$drive" "$spare"
    assert_said 'has moved on'
    expect 0 on_board clone -qy --update "$larger" "$spare"
    assert_equal "$(diary_on "$spare")" newest
    assert_boots_alone "$(attach "$spare")"
    expect 0 on_board clone -qy --update "$larger" "$card"
    assert_equal "$(diary_on "$card")" newest
}

test_a_drive_made_by_hand_is_started_by_its_own_root() {
    local start size
    set_up odroid-xu4 hardkernel
    expect 0 on_board clone -y --no-grow "$card" "$drive"
    start=$(($(partition_start "$drive" 2) / 512))
    size=$(($(partition_size "$drive" 2) / 512))
    # The root keeps its place and becomes number 3, with data as number 2 behind it.
    sfdisk -q --no-reread --delete "$drive" 2
    sfdisk -q --no-reread -N 2 "$drive" <<<"$((start + size + 2048)),16MiB,83"
    sfdisk -q --no-reread -N 3 "$drive" <<<"$start,$size,83"
    mke2fs -qF -t ext4 -E "offset=$(partition_start "$drive" 2)" "$drive" 16M
    add_usb_drive "$drive"
    expect 0 on_board switch -y --from "$card" "$drive"
    ROOT_NUMBER=3 assert_names_root "$(loader_root "$card")" "$drive"
}

test_a_name_on_fat_that_changes_case_follows() {
    make_pi_card card.img
    mcopy -i card.img@@4M - ::/readme.txt <<<text
    expect 0 bootshift clone -y card.img spare.img
    mren -i card.img@@4M ::/readme.txt ::/other
    mren -i card.img@@4M ::/other ::/ReadMe.txt
    expect 0 bootshift clone -qy --update card.img spare.img
    assert_contains "$(mdir -bi spare.img@@4M)" ReadMe.txt
}

# The card ends as yesterday's or today's, by one command without the drive, wherever the return is cut.
test_a_return_with_the_data_that_is_cut_short_needs_no_drive() {
    local requests=0 outcomes=''
    make_board odroid-xu4
    make_distro hardkernel card.img
    truncate -s 160M drive.img
    sim_pair
    # shellcheck disable=SC2153 # sim_pair sets them
    card=$CARD drive=$DRIVE
    add_card "$card"
    add_usb_drive "$drive"
    on_root "$card" sh -c 'mkdir day && cd day && echo yesterday | tee 1 2 3 4 5 6'
    migrate
    first_boot_with "$card" /media/boot 0
    on_root "$drive" sh -c 'cd day && rm 1 && echo today | tee 2 3 4 5 6 7'
    power_down
    cp --sparse=always card.img card.before
    cp --sparse=always drive.img drive.before
    sim heal
    expect 0 on_board rollback -y --with-data --from "$card"
    requests=$(sim_stat requests)
    for share in 30 55 65 75 85; do
        dd if=card.before of="$card" bs=1M conv=fsync status=none
        dd if=drive.before of="$drive" bs=1M conv=fsync status=none
        sim heal
        sim after-requests $((requests * share / 100)) gone card
        on_board rollback -y --with-data --from "$card" >out 2>err && fail 'the card was pulled, yet all went well'
        sim heal
        blockdev --flushbufs "$card"
        on_root "$card" sh -c 'echo owner >note'
        without "$drive" expect 0 on_board rollback -y --from "$card"
        assert_equal "$(on_root "$card" find . -name note -exec cat {} + | sort -u)" owner "the note of meanwhile"
        outcomes+=" $(on_root "$card" sh -c 'ls day | tr -d "\n" && sort -u day/*')"
        assert_boots_alone "$card"
    done
    assert_equal "$(xargs -n 1 <<<"$outcomes" | sort -u | xargs)" '123456yesterday 234567today'
}

test_what_is_excluded_is_guarded_when_its_directory_goes() {
    make_pi_card card.img
    in_root card.img sh -c 'mkdir home/pi/trip && echo only >home/pi/trip/a.mp4'
    expect 0 bootshift clone -y --exclude '*.mp4' card.img drive.img
    in_root drive.img mv home/pi/trip home/pi/trip2024
    refused /home/pi/trip/a.mp4 card.img clone -qy --update --exclude '*.mp4' drive.img card.img
}

test_a_file_that_was_moved_out_of_the_backup_is_guarded() {
    make_card_and_spare sh -c 'mkdir archive home/pi/2024 && echo only >home/pi/2024/a.jpg'
    in_root card.img mv home/pi/2024 archive
    expect 0 bootshift clone -qy --update --exclude /archive card.img spare.img
    refused /archive/2024/a.jpg card.img clone -qy --update spare.img card.img
}

test_what_was_once_left_out_is_an_ordinary_place_afterwards() {
    make_pi_card card.img
    expect 0 bootshift clone -y --exclude /photos card.img drive.img
    in_root drive.img sh -c 'mkdir photos && echo new >photos/a.jpg'
    expect 0 bootshift clone -y drive.img spare.img
    in_root drive.img rm photos/a.jpg
    expect 0 bootshift clone -qy --update drive.img spare.img
}

test_files_that_an_update_has_moved_are_still_known() {
    make_card_and_spare sh -c 'mkdir old new && echo a >old/a && echo b >new/b'
    expect 0 bootshift clone -qy --update card.img spare.img
    in_root card.img sh -c 'rm -r old && mv new old'
    expect 0 bootshift clone -qy --update card.img spare.img
    in_root card.img rm old/b
    expect 0 bootshift clone -qy --update card.img spare.img
}

test_copies_of_one_disk_know_which_is_the_later() {
    make_card_and_spare sh -c 'echo first >diary && echo first >gone'
    expect 0 bootshift clone -y card.img drive.img
    expect 0 bootshift clone -y drive.img grandchild.img
    expect 0 bootshift clone -n --update grandchild.img card.img
    in_root drive.img sh -c 'echo second >diary && rm gone'
    in_root card.img tee only <<<'on the old card'
    expect 0 bootshift clone -y card.img later.img
    expect 0 bootshift clone -qy --update drive.img spare.img
    refused /only later.img clone -qy --update drive.img later.img
}

test_a_compressed_image_is_not_replaced_by_an_older_disk() {
    make_card_and_spare
    in_root card.img tee new <<<only
    expect 0 bootshift clone -y --shrink card.img backup.img.zst
    refused 'only backup.img.zst has /new' backup.img.zst clone -qy --shrink spare.img backup.img.zst
    assert_lacks "$(cat err)" switch
    expect 4 bootshift diff --from spare.img backup.img.zst
    expect 0 bootshift clone -y --shrink card.img backup.img.zst
    assert_lacks "$(cat err)" Unpacking
}

test_a_restored_image_is_as_old_as_its_data() {
    make_card_and_spare
    expect 0 bootshift verify -J spare.img
    local age
    age=$(result .data)
    assert_differ "$age" null
    sleep 1.1
    expect 0 bootshift clone -y spare.img restored.img
    expect 0 bootshift verify -J restored.img
    assert_json ".data == \"$age\""
}

test_a_plain_clone_of_a_broken_card_spares_its_copy() {
    make_card_and_spare
    in_root card.img rm -r usr
    refused '--allow broken-source' spare.img clone -qy card.img spare.img
}

# With a third partition, in which COMMAND makes a filesystem, given the disk and its offset.
make_card_with_data() {
    make_pi_card card.img
    truncate -s +20M card.img
    sfdisk -q --append card.img <<<"$((($(partition_start card.img 2) + $(partition_size card.img 2)) / 512)),16MiB,c"
    "$@" card.img "$(partition_start card.img 3)"
    expect 0 bootshift clone -y card.img spare.img
}

format_fat() { mkfs.vfat --offset $(($2 / 512)) "$1" 16384 >/dev/null 2>&1; }

test_old_dates_on_a_fat_that_was_made_anew_hide_nothing() {
    make_card_with_data format_fat
    format_fat spare.img "$(partition_start spare.img 3)"
    echo only >photo.jpg
    touch -d 2020-05-01 photo.jpg
    mcopy -m -i "spare.img@@$(partition_start spare.img 3)" photo.jpg ::
    refused /photo.jpg spare.img clone -qy --update card.img spare.img
}

format_unknown() {
    truncate -s 16M data
    mkfs.exfat data >/dev/null
    dd if=data of="$1" bs=1M oflag=seek_bytes seek="$2" conv=notrunc status=none
}

scribble() { printf '%s' "$2" | dd of="$1" bs=1 seek=$(($(partition_start "$1" 3) + 9000000)) conv=notrunc status=none; }

format_encrypted() { head -c 1M /dev/urandom | dd of="$1" bs=1M oflag=seek_bytes seek="$2" conv=notrunc status=none; }

assert_guarded_whole() {
    make_card_with_data "$1"
    scribble card.img monday
    refused 'partition 3' card.img clone -qy --update spare.img card.img
    expect 0 bootshift clone -qy --update card.img spare.img
    scribble card.img tuesday
    expect 0 bootshift clone -qy --update card.img spare.img
    scribble spare.img only
    refused 'partition 3' spare.img clone -qy --update card.img spare.img
}

test_a_filesystem_that_cannot_be_looked_into_is_guarded_whole() { assert_guarded_whole format_unknown; }

test_a_partition_without_a_signature_is_guarded_whole() { assert_guarded_whole format_encrypted; }

test_a_partition_that_was_encrypted_on_the_spare_is_guarded() {
    make_card_with_data format_fat
    format_encrypted spare.img "$(partition_start spare.img 3)"
    refused 'partition 3' spare.img clone -qy --update card.img spare.img
}

test_a_link_from_the_logs_exempts_no_data() {
    make_card_and_spare sh -c 'mkdir -p data var && rm -rf var/log && ln -s /data var/log'
    in_root spare.img sh -c 'mkdir -p var/backups && echo x | tee var/backups/dpkg.status.0 >home/pi/.bash_history'
    expect 0 bootshift clone -qy --update card.img spare.img
    in_root spare.img tee data/a.jpg <<<only
    refused /data/a.jpg spare.img clone -qy --update card.img spare.img
}

test_an_outage_after_a_second_move_is_told() {
    local larger
    set_up_rock 'nvme usb mmc1 mmc0'
    migrate
    arrive_on "$drive"
    larger=$(add_another larger)
    expect 0 on_board migrate -y --no-bench --from "$drive" "$larger"
    arrive_on "$larger"
    expect 3 on_board switch -y --from "$larger" "$(losetup -nO BACK-FILE "$drive")"
    assert_said 'is a file'
    wipefs -qaf "$drive"
    start_from "$card"
    without "$larger" expect 4 on_board verify --first-boot
    write_diary "$card" 'in the outage'
    start_from "$larger"
    expect 4 on_board verify --first-boot
    assert_contains "$(flat_message_on "$larger")" "such as /diary. 'sudo bootshift diff $card'"
    expect 0 on_board verify --dismiss
    arrive_on "$larger"
}

test_a_disk_that_was_restored_from_an_image_follows_its_original() {
    make_pi_card card.img
    expect 0 bootshift clone -y card.img sunday.img
    in_root card.img sh -c 'echo monday | tee home/pi/changed home/pi/deleted home/pi/private'
    expect 0 bootshift clone -y card.img monday.img.zst
    in_root card.img sh -c 'echo tuesday >home/pi/changed && rm home/pi/deleted'
    expect 0 bootshift clone -y card.img tuesday.img
    expect 0 bootshift clone -y card.img partial.img --exclude /home/pi/private
    expect 0 bootshift clone -y monday.img.zst drive.img
    expect 0 bootshift diff --from card.img drive.img
    refused /home/pi/changed drive.img clone -qy --update sunday.img drive.img
    refused /home/pi/private drive.img clone -qy --update partial.img drive.img
    cp --sparse=always drive.img used.img
    in_root used.img tee home/pi/changed <<<mine
    refused /home/pi/changed used.img clone -qy --update tuesday.img used.img
    expect 0 bootshift clone -qy --update tuesday.img drive.img
    assert_same_files card.img drive.img 2
}
