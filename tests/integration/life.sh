# shellcheck shell=bash
# After the move: switch, rollback with the data, another drive, and spares.
. "$ROOT/tests/integration/lib/life.sh"

test_switch_undoes_a_rollback_and_copies_nothing() {
    set_up odroid-xu4 armbian
    migrate
    arrive_on "$drive"
    write_diary "$drive" 'on the drive'
    expect 0 on_board rollback -y
    arrive_on "$card"
    write_diary "$card" 'on the card'
    expect 0 on_board switch -n "$drive"
    assert_said 'Nothing is copied'
    assert_card_restored
    expect 3 on_board switch "$drive"
    expect 0 on_board switch -y "$drive"
    assert_names_root "$(loader_root "$card")" "$drive"
    assert_equal "$(trial_on "$drive")" pending
    assert_next_boot drive

    arrive_on "$drive"
    assert_equal "$(state_on "$card") $(state_on "$drive")" 'confirmed confirmed'
    assert_equal "$(diary_on "$card"), $(diary_on "$drive")" 'on the card, on the drive'
    local before
    before=$(digest "$card")$(digest "$drive")
    expect 0 on_board switch -y "$drive"
    assert_equal "$(digest "$card")$(digest "$drive")" "$before" 'the disks after a second switch'
    expect 0 on_board switch -y "$card"
    assert_card_restored
}

test_switch_ends_the_recipe_for_benchmarking_again() {
    set_up_rock 'nvme mmc1 mmc0'
    migrate
    arrive_on "$drive"
    write_diary "$drive" kept
    expect 0 on_board rollback -y
    arrive_on "$card"
    expect 3 on_board wipe -y --discard "$drive"
    assert_said /diary
    expect 0 on_board wipe -Jy "$drive"
    local backup
    backup=$(result .backup)
    expect 3 on_board switch -y "$drive"
    assert_said 'wipe --restore'
    expect 0 on_board wipe -y --restore "$backup" "$drive"
    expect 0 on_board switch -y "$drive"
    assert_next_boot drive
    arrive_on "$drive"
    assert_boots_alone "$drive"
    assert_equal "$(diary_on "$drive")" kept
}

test_switch_refuses_a_stranger() {
    set_up odroid-xu4 armbian
    DISTRO_UUID=11111111-2222-4333-8444-555555555555 make_distro armbian stranger.img
    dd if=stranger.img of="$drive" bs=1M conv=fsync status=none
    start_from "$card"
    expect 3 on_board switch -y "$drive"
    assert_said 'does not hold a copy of this system'
    assert_card_restored
}

# The card starts the first drive, so the swap alone would bring back the card's old data.
adopt_a_larger_drive() {
    local larger
    migrate
    arrive_on "$drive"
    write_diary "$drive" newest
    larger=$(add_another larger add_nvme_drive)
    expect 0 on_board clone -y "$drive" "$larger"
    assert_said "bootshift switch $larger"
    expect 0 on_board switch -y "$larger"
    assert_names_root "$(loader_root "$card")" "$larger"
    arrive_on "$larger"
    wipefs -qaf "$drive"
    arrive_on "$larger"
    assert_next_boot drive
    assert_equal "$(diary_on "$larger")" newest
    expect 0 on_board rollback -y
    assert_card_restored
}

test_switch_adopts_a_clone_in_root_only_mode() {
    set_up_rock
    adopt_a_larger_drive
}

test_switch_adopts_a_clone_where_the_card_is_tried_first() {
    set_up_rock 'mmc1 mmc0 nvme'
    adopt_a_larger_drive
}

# shellcheck disable=SC2317 # make_distro calls it
tweak_tree() { tree_put root /etc/stale 'deleted after the move'; }

# bring_data_back: the card ends as an ordinary one, which can be migrated again.
bring_data_back() {
    write_diary "$drive" 'a year of work'
    on_root "$drive" rm etc/stale
    power_down
    expect 0 on_board rollback -y --with-data --from "$card"
    assert_equal "$(diary_on "$card")" 'a year of work'
    assert_no_file "$card" "$ROOT_NUMBER" /etc/stale /etc/bootshift/root-only /etc/profile.d/bootshift.sh
    assert_lacks "$(read_file "$card" "$ROOT_NUMBER" /etc/fstab)" mmcboot
    assert_boots_alone "$card"
    assert_clean "$card" "$ROOT_NUMBER"
    arrive_on "$card"
    migrate
    assert_equal "$(diary_on "$drive")" 'a year of work'
}

test_rollback_with_data_in_full_mode() {
    set_up_rock 'nvme mmc1 mmc0'
    migrate
    arrive_on "$drive"
    on_root "$drive" replace_kernel
    bring_data_back
    assert_contains "$(read_file "$card" 2 "$BOOT_FILE")" vmlinuz-6.2.0
}

test_rollback_with_data_in_root_only_mode() {
    set_up odroid-xu4 armbian
    migrate
    arrive_on "$drive"
    bring_data_back
}

test_rollback_with_data_keeps_the_cards_boot_partition() {
    set_up odroid-xu4 hardkernel
    migrate
    first_boot_with "$card" /media/boot 0
    mcopy -o -i "$card@@$(partition_start "$card" 1)" - ::zImage <<<'upgraded'
    bring_data_back
    assert_equal "$(read_file "$card" 1 /zImage)" upgraded
}

test_rollback_with_data_on_a_pi() {
    set_up rpi4 raspios_bookworm
    start_from "$card"
    migrate
    first_boot_with "$drive" /boot/firmware 0
    flash_staged "$card"
    mcopy -o -i "$drive@@$(partition_start "$drive" 1)" - ::kernel8.img <<<'upgraded'
    write_diary "$drive" newer
    expect 0 on_board rollback -y --with-data
    assert_equal "$(diary_on "$card") $(read_file "$card" 1 /kernel8.img) $(staged_order "$card")" 'newer upgraded 0xf41'
    assert_boots_alone "$card"
}

test_rollback_with_data_spares_a_card_that_is_newer() {
    set_up odroid-xu4 armbian
    migrate
    write_diary "$card" 'after the copy'
    expect 3 on_board rollback -y --with-data --from "$card"
    assert_said 'may hold newer data'
    assert_equal "$(diary_on "$card")" 'after the copy'
}

fill_nearly() { head -c $(($(stat -f -c '%a * %S' .) - 2000000)) /dev/urandom >large; }

test_rollback_with_data_refuses_a_card_that_is_too_small() {
    set_up odroid-xu4 armbian
    migrate
    arrive_on "$drive"
    on_root "$drive" fill_nearly
    local before
    before=$(digest "$card")
    expect 3 on_board rollback -y --with-data
    assert_said "Delete files from $drive"
    assert_equal "$(digest "$card")" "$before" 'the card after a refusal'
}

test_rollback_with_data_from_a_drive_that_was_left_spares_the_card() {
    set_up_rock 'nvme mmc1 mmc0'
    migrate
    arrive_on "$drive"
    expect 0 on_board rollback -y
    expect 0 on_board rollback -n --with-data
    write_diary "$card" 'a month on the card'
    expect 3 on_board rollback -y --with-data
    assert_said 'only the card has /diary'
    assert_equal "$(diary_on "$card")" 'a month on the card'
    expect 0 on_board rollback -y --with-data --allow newer-target
    assert_no_file "$card" "$ROOT_NUMBER" /diary
    expect 0 on_board rollback -y --with-data
}

# On its drive, under systemd, with the last catch-up of the card left to shutdown.
begin_rollback_with_data() {
    set_up odroid-xu4 armbian
    migrate
    arrive_on "$drive"
    mkdir -p sysroot/run/systemd/system
    expect 0 on_board rollback -y --with-data "$@"
}

test_rollback_with_data_at_shutdown_spares_a_card_that_was_started_meanwhile() {
    begin_rollback_with_data
    start_from "$card"
    without "$drive" expect 4 on_board verify --first-boot
    write_diary "$card" 'a month on the card'
    arrive_on "$drive"
    expect 1 on_board catch-up -y --at-shutdown reboot
    assert_equal "$(diary_on "$card")" 'a month on the card'
    assert_contains "$(message_on "$drive")" 'only the card has /diary'
    assert_next_boot drive
    expect 3 on_board rollback -y --with-data
    expect 0 on_board rollback -y --with-data --allow newer-target
    assert_boots_alone "$card"
}

test_rollback_with_data_spares_what_the_move_left_out() {
    set_up odroid-xu4 armbian
    on_root "$card" sh -c 'mkdir -p srv/photos/2020 && echo only >srv/photos/2020/a'
    expect 0 on_board migrate -y --no-bench --exclude /srv/photos --from "$card" "$drive"
    arrive_on "$drive"
    expect 3 on_board rollback -y --with-data
    assert_said /srv/photos/2020/a
    expect 0 on_board rollback -y
    expect 0 on_board switch -y "$drive"
    expect 3 on_board rollback -y --with-data
    assert_said /srv/photos/2020/a
    expect 0 on_board rollback -n --with-data --allow newer-target
    on_root "$drive" sh -c 'mkdir -p srv/photos/2020 && echo only >srv/photos/2020/a'
    expect 0 on_board rollback -y --with-data
    assert_equal "$(read_file "$card" "$ROOT_NUMBER" /srv/photos/2020/a)" only
}

test_rollback_with_data_that_no_longer_fits_is_told_and_leaves_a_whole_card() {
    begin_rollback_with_data
    on_root "$drive" fill_nearly
    expect 1 on_board catch-up -y --at-shutdown reboot
    arrive_on "$drive"
    expect 0 on_board status
    assert_said 'too small'
    power_down
    without "$drive" expect 0 on_board rollback -y --from "$card"
    assert_boots_alone "$card"
}

test_rollback_with_data_takes_boot_files_beside_the_kernel() {
    set_up_rock 'mmc1 mmc0 nvme'
    migrate
    arrive_on "$drive"
    on_root "$drive" tee boot/fan.dtbo <<<overlay
    on_root "$drive" install -m 600 boot/fan.dtbo boot/key
    on_root "$drive" install -d -m 700 boot/keys
    on_root "$drive" install -m 644 boot/fan.dtbo boot/keys/one
    bring_data_back
    assert_equal "$(on_root "$card" stat -c %a boot/{fan.dtbo,key,keys/one} | xargs)" '644 600 600'
    assert_equal "$(read_file "$card" "$ROOT_NUMBER" /boot/fan.dtbo)" overlay
}

test_rollback_with_data_leaves_no_card_that_needs_the_drive() {
    set_up odroid-xu4 armbian
    expect 0 on_board migrate -y --no-bench --no-grow --from "$card" "$drive"
    arrive_on "$drive"
    echo '150MiB,8MiB' | sfdisk -q --append --no-reread --no-tell-kernel "$drive"
    on_root "$drive" tee -a etc/fstab <<<"PARTUUID=$(disk_id "$drive" | sed 's/^0x//')-02 /data ext4 defaults 0 2"
    expect 3 on_board rollback -y --with-data
    assert_said nofail
    on_root "$drive" sed -i '/data/s/defaults/nofail/' etc/fstab
    expect 0 on_board rollback -y --with-data
    expect 0 on_board rollback -y
    assert_said 'rolled back already'
}

test_a_half_overwritten_card_is_given_up_only_on_request() {
    begin_rollback_with_data --allow in-place
    local disk
    for disk in "$card" "$drive"; do
        on_root "$disk" sed -i 's/"torn": *false/"torn": true/' var/lib/bootshift/migration.json
    done
    expect 3 on_board switch -y "$drive"
    assert_said 'rollback --with-data'
    expect 0 on_board switch -n --allow half-copied "$drive"
    power_down
    without "$drive" expect 3 on_board rollback -y --from "$card"
    assert_said '--allow half-copied'
    without "$drive" expect 0 on_board rollback -y --allow half-copied --from "$card"
    assert_boots_alone "$card"
}

# move_on [OPTION...]: to a second drive, which is left in $second.
move_on() {
    write_diary "$drive" 'on the first drive'
    expect 3 on_board migrate -y --no-bench --from "$drive" "$card"
    assert_said 'rollback --with-data'
    second=$(add_another second add_nvme_drive)
    expect 0 on_board migrate -Jy --no-bench --from "$drive" "$second"
}

test_a_root_only_drive_moves_to_another() {
    set_up_rock
    migrate
    arrive_on "$drive"
    move_on
    assert_json '.switch.mode == "root-only"'
    assert_names_root "$(loader_root "$card")" "$second"
    arrive_on "$second"
    assert_equal "$(diary_on "$second")" 'on the first drive'
    arrive_on "$second"
    expect 0 on_board wipe -y "$drive"
    expect 3 on_board wipe -y "$card"
    assert_next_boot drive
    expect 0 on_board rollback -y
    assert_card_restored
}

test_a_failed_move_to_another_drive_returns_to_the_first() {
    set_up_rock
    migrate
    arrive_on "$drive"
    move_on
    start_from "$drive"
    sys_put run/bootshift/fallback root-broken
    on_board verify --first-boot >out 2>err || true
    assert_names_root "$(loader_root "$card")" "$drive"
    assert_contains "$(message_on "$drive")" 'move to another drive failed'
    arrive_on "$drive"
    assert_next_boot drive
}

test_a_drive_that_boots_alone_moves_to_another() {
    set_up_rock 'nvme mmc1 mmc0'
    migrate
    arrive_on "$drive"
    move_on
    assert_json '.switch.mode == "full"'
    arrive_on "$second"
    assert_boots_alone "$second"
    assert_next_boot drive
}

spare_of_the_pair() {
    spare=$(add_another spare)
    expect 0 on_board clone -Jy "$drive" "$spare"
    assert_json '.verdict == "should-boot"'
    assert_lacks "$(read_file "$spare" "$ROOT_NUMBER" /etc/fstab)" mmcboot
    assert_boots_alone "$spare"
}

test_a_spare_of_a_root_only_pair_has_the_cards_boot_partition() {
    set_up odroid-xu4 hardkernel
    migrate
    first_boot_with "$card" /media/boot 0
    mcopy -o -i "$card@@$(partition_start "$card" 1)" - ::zImage <<<upgraded
    spare_of_the_pair
    assert_equal "$(read_file "$spare" 1 /zImage)" upgraded
    mcopy -o -i "$card@@$(partition_start "$card" 1)" - ::zImage <<<again
    expect 0 on_board clone -y --update "$drive" "$spare"
    assert_equal "$(read_file "$spare" 1 /zImage)" again
    assert_boots_alone "$spare"
}

test_a_spare_of_a_root_only_pair_has_the_cards_boot_directory() {
    set_up odroid-xu4 armbian
    migrate
    arrive_on "$drive"
    on_root "$card" tee boot/Image <<<upgraded
    spare_of_the_pair
    assert_equal "$(read_file "$spare" 1 /boot/Image)" upgraded
}
