# shellcheck shell=bash
# Routine actions that must not put a board back on old data, or leave it without a system.
. "$ROOT/tests/integration/lib/life.sh"

test_a_second_migration_retires_the_first_drive() {
    local usb
    set_up_rock 'nvme usb mmc1 mmc0'
    migrate
    usb=$(add_another usb)
    expect 0 on_board migrate -y --no-bench --from "$card" "$usb"
    assert_said 'earlier switch'
    assert_no_file "$drive" 2 "$BOOT_FILE"
    local record
    record=$(read_file "$card" 2 /var/lib/bootshift/migration.json)
    start_from "$drive"
    expect 4 on_board verify --first-boot
    assert_equal "$(read_file "$card" 2 /var/lib/bootshift/migration.json)" "$record" "the card's record"
}

test_a_card_whose_kernel_has_lost_its_modules_is_not_migrated() {
    local new
    set_up_rock
    migrate
    arrive_on "$drive"
    upgrade_kernel
    umount -R system
    wipefs -qaf "$drive"
    power_down
    new=$(add_another new add_nvme_drive)
    expect 3 on_board migrate -y --no-bench --from "$card" "$new"
    assert_said 'kernel 6.2.0,'
    assert_no_table "$new"
}

test_a_record_that_is_cut_short_still_guards_the_drive() {
    set_up odroid-xu4 armbian
    migrate
    on_root "$card" truncate -s 100 var/lib/bootshift/migration.json
    start_from "$card"
    expect 3 on_board wipe -y "$drive"
    on_root "$drive" truncate -s 100 var/lib/bootshift/migration.json
    expect 3 on_board wipe -y "$drive"
    assert_said 'cannot be told'
}

test_rollback_hides_grub_on_a_drive_that_the_loader_prefers() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() {
        rm -r tree/boot/*
        sample_kernel tree/root/boot "vmlinuz-$DISTRO_KERNEL" "initrd.img-$DISTRO_KERNEL"
        tree_put boot /EFI/BOOT/BOOTAA64.EFI 'a loader'
        tree_put boot /EFI/BOOT/grub.cfg "search.fs_uuid $DISTRO_UUID root" 'configfile /boot/grub/grub.cfg'
        tree_put root /boot/grub/grub.cfg 'menuentry Debian {' "linux /boot/vmlinuz-$DISTRO_KERNEL root=UUID=$DISTRO_UUID" \
            "initrd /boot/initrd.img-$DISTRO_KERNEL" '}'
        tree_put root /etc/fstab "UUID=$DISTRO_UUID / ext4 defaults 0 1" 'LABEL=RASPIFIRM /boot/efi vfat defaults 0 2'
    }
    set_up rockpi4 debian add_nvme_drive
    add_spi_flash 'nvme mmc1 mmc0'
    migrate
    assert_json '.switch.mode == "full"'
    expect 0 on_board rollback -y --from "$card"
    assert_no_file "$drive" 1 /EFI/BOOT/BOOTAA64.EFI
    expect 0 on_board switch -y --from "$card" "$drive"
    assert_equal "$(read_file "$drive" 1 /EFI/BOOT/BOOTAA64.EFI)" 'a loader'
}

test_a_drive_that_missed_the_rollback_learns_of_it() {
    set_up_rock 'nvme mmc1 mmc0'
    migrate
    arrive_on "$drive"
    power_down
    without "$drive" expect 0 on_board rollback -y --from "$card"
    assert_said 'may start the drive'
    start_from "$drive"
    expect 4 on_board verify
    expect 4 on_board verify --first-boot
    assert_contains "$(message_on "$drive")" 'switched back to the card'
    assert_next_boot card
}

test_switch_leads_back_to_a_drive_that_the_card_gave_up() {
    set_up rpi4 raspios_bookworm
    start_from "$card"
    migrate
    without "$card" first_boot_with "$drive" /boot/firmware 0
    write_diary "$drive" newer
    start_from "$card"
    without "$drive" expect 4 on_board verify --first-boot
    start_from "$card"
    expect 3 on_board migrate -y --no-bench --from "$card" "$drive"
    assert_said "bootshift switch"
    expect 0 on_board switch -y "$drive"
    assert_next_boot drive
    assert_equal "$(diary_on "$drive")" newer
}

test_new_kernels_reach_a_card_that_is_tried_first() {
    set_up_rock 'mmc1 mmc0 nvme'
    migrate
    assert_json '.switch | .mode == "full" and .card_starts_drive'
    arrive_on "$drive"
    on_root "$drive" replace_kernel
    expect 0 on_board verify --settle
    assert_contains "$(read_file "$card" 2 "$BOOT_FILE")" vmlinuz-6.2.0
    assert_names_root "$(loader_root "$card")" "$drive"
    has_file "$card" 2 /usr/lib/modules/6.2.0/modules.dep
    read_file "$card" 2 /boot/initrd.img-6.2.0 | grep -ac bootshift/fallback
    assert_next_boot drive
    expect 0 on_board rollback -y
    assert_boots_alone "$card"
}

test_a_kernel_upgrade_before_the_reboot_does_not_cancel_the_move() {
    set_up_rock
    start_from "$card"
    migrate
    on_root "$card" replace_kernel
    # As u-boot-update does.
    on_root "$card" sed -i "s/root=[^ ]*/root=UUID=$DISTRO_UUID/" ".$BOOT_FILE"
    expect 0 on_board verify --settle
    assert_names_root "$(loader_root "$card")" "$drive"
    assert_contains "$(read_file "$card" 2 "$BOOT_FILE")" vmlinuz-6.2.0
    has_file "$drive" 2 /usr/lib/modules/6.2.0/modules.dep
    arrive_on "$drive"
    assert_equal "$(state_on "$card")" confirmed
}

test_updating_the_old_card_leaves_the_board_on_the_drive() {
    local moved
    set_up_rock 'mmc1 mmc0 nvme'
    migrate
    arrive_on "$drive"
    expect 0 on_board verify -J "$card"
    moved=$(result .data)
    write_diary "$drive" tonight
    wait_until 5 has_second_passed "$(date +%s)"
    expect 0 on_board clone -y --update "$drive" "$card"
    assert_said 'goes on starting the drive'
    assert_equal "$(diary_on "$card")" tonight
    assert_names_root "$(loader_root "$card")" "$drive"
    assert_next_boot drive
    expect 0 on_board verify -J "$card"
    assert_differ "$(result .data)" "$moved" "the spare's age"
}

test_a_card_with_later_work_of_its_own_is_not_updated() {
    set_up odroid-xu4 armbian
    migrate
    write_diary "$card" 'after the copy'
    arrive_on "$drive"
    expect 3 on_board clone -y --update --allow still-needed "$drive" "$card"
    assert_said newer-target
}

has_second_passed() { [ "$(date +%s)" -gt "$1" ]; }

test_a_card_that_was_updated_from_its_drive_migrates_again() {
    set_up odroid-xu4 armbian
    migrate
    arrive_on "$drive"
    write_diary "$drive" newest
    expect 0 on_board rollback -y
    expect 0 on_board clone -y --update "$drive" "$card"
    assert_boots_alone "$card"
    arrive_on "$card"
    migrate
    assert_equal "$(diary_on "$drive")" newest
    assert_names_root "$(loader_root "$card")" "$drive"
}

test_rollback_reaches_a_module_that_no_longer_reads_its_emmc() {
    set_up rpi-cm4 raspios_bookworm add_nvme_drive
    add_card "$card" MMC
    printf '%s\n' '[all]' BOOT_ORDER=0xf41 ENABLE_SELF_UPDATE=1 >"$(eeprom_settings)"
    start_from "$card"
    migrate
    first_boot_with "$drive" /boot/firmware 0
    printf '%s\n' '[all]' BOOT_ORDER=0xf416 ENABLE_SELF_UPDATE=1 >"$(eeprom_settings)"
    first_boot_with "$drive" /boot/firmware 0
    expect 0 on_board rollback -y
    assert_no_file "$drive" 1 /config.txt
    assert_next_boot card
}

test_rollback_leaves_a_deleted_file_deleted() {
    set_up rpi4 debian
    expect 0 on_board migrate -y --no-bench --mode root-only --from "$card" "$drive"
    first_boot_with "$card" /boot/firmware 0
    mdel -i "$card@@$(partition_start "$card" 1)" "::initrd.img-$DISTRO_KERNEL"
    mcopy -o -i "$card@@$(partition_start "$card" 1)" - ::config.txt <<<"kernel=vmlinuz-$DISTRO_KERNEL"
    sync "$card"
    expect 0 on_board rollback -y
    assert_no_file "$card" 1 "/initrd.img-$DISTRO_KERNEL"
}

test_a_state_directory_that_takes_nothing_is_refused_first() {
    local options
    set_up odroid-xu4 armbian
    for options in ro size=4k; do
        mount_at none state -t tmpfs -o "$options"
        expect 3 on_board migrate -y --from "$card" "$drive"
        assert_said --state-dir
        assert_no_table "$drive"
        umount state
    done
}

test_a_switch_that_was_killed_is_undone_though_the_drive_is_preferred() {
    local line
    make_board rockpi4
    make_distro radxa_os card.img
    add_spi_flash 'nvme mmc1 mmc0'
    truncate -s 160M drive.img
    sim_start card=card.img drive=drive.img
    CARD=$(sim_attach card) DRIVE=$(sim_attach drive)
    add_card "$CARD"
    add_nvme_drive "$DRIVE"
    mkdir -p state mailbox
    # shellcheck disable=SC2034 # campaign_run reads it
    COMMAND=(migrate -y --no-bench --mode root-only --from "$CARD" "$DRIVE")
    campaign_save golden
    campaign_run heal
    line=$(grep -n '^Switching the boot' sim.log | cut -d: -f1)
    campaign_restore golden
    campaign_run "after-lines $line kill PID"
    assert_equal "$STATUS" 137
    wait_until 60 has_only_its_own_loops
    assert_names_root "$(loader_root "$CARD")" "$CARD"
    assert_no_file "$DRIVE" 2 "$BOOT_FILE"

    start_from "$CARD"
    expect 4 on_board verify --first-boot
    assert_equal "$(state_on "$CARD")" failed
    assert_contains "$(message_on "$CARD")" 'cut short'
    assert_no_file "$DRIVE" 2 "$BOOT_FILE"
}
