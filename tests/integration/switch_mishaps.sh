# shellcheck shell=bash
# The first boot and rollback where a disk, the firmware or the machine is not as at the migration.
. "$ROOT/tests/integration/lib/switch.sh"

write_protect() {
    sync "$1"
    blockdev --setro "$1"
    defer blockdev --setrw "$1"
}

test_consent_to_a_firmware_update_lasts_until_the_first_boot() {
    set_up rpi4 raspios_bookworm
    add_eeprom_release latest 2026-07-01
    set_bootloader_date 2026-06-01
    start_from "$card"
    expect 0 on_board migrate -y --no-bench --allow firmware-update --from "$card" "$drive"
    first_boot_with "$drive" /boot/firmware 0
    assert_equal "$(state_on "$drive") $(staged_order "$card")" 'confirmed 0xf14'
}

test_a_switch_that_cannot_be_made_permanent_is_told_and_retried() {
    migrate_by_tryboot_to_root_only
    write_protect "$card"
    first_boot_with "$card" /boot/firmware 1
    assert_contains "$(message_on "$drive")" 'STARTS THE OLD CARD'
    start_from "$drive"
    board_mounts "$card" 1 /boot/firmware vfat
    expect 4 on_board verify -J
    assert_json 'any(.notes[]; .code == "not-permanent")'

    blockdev --setrw "$card"
    first_boot_with "$card" /boot/firmware 0
    assert_names_root "$(loader_root "$card")" "$drive"
    assert_contains "$(message_on "$drive")" succeeded
}

# Another Pi 4, which runs from a disk of its own and has settings of its own.
move_to_a_spare_board() {
    local own
    make_disk spare.img 16M <<<'start=2048'
    own=$(attach spare.img)
    make_board rpi4
    add_card "$own"
    add_usb_drive "$card"
    add_usb_drive "$drive"
    board_mounts "$own" 1 /
    printf '%s\n' '[all]' BOOT_ORDER=0xf14 TFTP_IP=10.0.0.9 >"$(eeprom_settings)"
}

test_a_spare_board_is_not_taken_for_the_cards_own() {
    set_up rpi4 raspios_bookworm
    start_from "$card"
    migrate
    first_boot_with "$drive" /boot/firmware 0
    flash_staged "$card"

    move_to_a_spare_board
    expect 0 on_board rollback -Jy --from "$card"
    assert_json 'any(.notes[]; .code == "order-not-restored") and any(.notes[]; .code == "drive-hidden")'
    assert_equal "$(staged_settings "$card")" ''
    expect 0 on_board migrate -Jy --no-bench --allow newer-target --from "$card" "$drive"
    assert_json '.switch.needs_hand'
    assert_equal "$(staged_settings "$card")" ''
}

test_a_loader_on_the_source_emmc_keeps_that_in() {
    set_up rockpi4 armbian add_nvme_drive
    add_card "$card" MMC
    write_loader "sysroot/dev/${card##*/}" 'mmc1 mmc0 nvme usb'
    start_from "$card"
    expect 0 on_board migrate -nJ --no-bench --from "$card" "$drive"
    assert_json '.mode == "root-only"'
}

test_modules_come_from_a_drive_that_takes_no_writes() {
    upgraded_root_only_pair
    write_protect "$drive"
    expect 0 on_board rollback -y --from "$card"
    assert_contains "$(read_file "$card" 2 /usr/lib/modules/6.2.0/modules.dep)" nvme
}

test_an_upgraded_kernel_is_known_by_its_banner() {
    local packer
    set_up rpi3 raspios_bullseye
    migrate
    first_boot_with "$card" /boot 0
    wipefs -qaf "$drive"
    make_board rpi3
    for packer in cat gzip; do
        { echo unpacker && printf 'Linux version %%s\0Linux version 9.1.2-v8+ (builder)\n' | $packer && echo tail; } |
            mcopy -o -i "$card@@$(partition_start "$card" 1)" - ::kernel8.img
        sync "$card"
        expect 3 on_board rollback -y --from "$card"
        assert_said 'kernel 9.1.2-v8+,'
    done
}

# The root that the drive's dpkg hook leaves in a boot.ini with the card's original root.
root_after_dpkg() {
    mount_partition "$drive" 2 system
    install -D tree/boot/boot.ini system/media/boot/boot.ini
    in_system "$WORK/system" /usr/local/lib/bootshift/keep-boot-ini
    grep -oP 'root=\K[^ "]+' system/media/boot/boot.ini
    umount system
}

test_dpkg_does_not_undo_a_rollback() {
    set_up odroid-xu4 hardkernel
    migrate
    first_boot_with "$card" /media/boot 0
    assert_names_root "$(root_after_dpkg)" "$drive"
    expect 0 on_board rollback -y
    assert_names_root "$(root_after_dpkg)" "$card"
}

test_rollback_hides_a_drive_whose_root_is_destroyed() {
    set_up rockpi4 radxa_old add_nvme_drive
    add_spi_flash 'nvme mmc1 mmc0'
    migrate
    destroy_superblock "$drive" 5
    expect 0 on_board rollback -y --from "$card"
    assert_no_file "$drive" 4 "$BOOT_FILE"
    assert_contains "$(read_file "$drive" 4 "$BOOT_FILE.bootshift-off")" root=
}

test_tune_refuses_the_unused_half_of_a_root_only_pair() {
    set_up rpi3 raspios_bookworm
    migrate
    expect 3 on_board tune no-uas on -y --from "$drive"
    assert_said 'Name that disk'
    expect 3 on_board tune trim on -y --allow unchecked-trim --from "$card"
    assert_said 'Name that drive'
    expect 0 on_board tune no-uas on -y --from "$card"
    expect 0 on_board tune trim on -y --allow unchecked-trim --from "$drive"
}

upgraded_root_only_pair() {
    set_up rockpi4 radxa_os add_nvme_drive
    migrate
    start_from "$drive"
    expect 0 on_board verify --first-boot
    remember_root "$card"
    remember_root "$drive"
    upgrade_kernel
    umount -R system
    sync "$card" "$drive"
    : >sysroot/proc/self/mountinfo
}

migrate_by_tryboot_to_root_only() {
    set_up rpi4 raspios_bookworm
    start_from "$card"
    expect 0 on_board migrate -y --no-bench --mode root-only --from "$card" "$drive"
}

assert_rollback_brings_the_modules() {
    expect 0 on_board rollback -y --from "$card"
    assert_contains "$(read_file "$card" 2 "$BOOT_FILE")" 6.2.0
    assert_contains "$(read_file "$card" 2 /usr/lib/modules/6.2.0/modules.dep)" nvme
}

test_rollback_sees_an_upgrade_that_only_the_journals_hold() {
    upgraded_root_only_pair
    cut_power "$card"
    cut_power "$drive"
    expect 0 on_board rollback -n --from "$card"
    assert_said 'modules of kernel 6.2.0'
    assert_rollback_brings_the_modules
}

test_modules_that_only_the_drives_journal_holds_are_found() {
    upgraded_root_only_pair
    cut_power "$drive"
    assert_rollback_brings_the_modules
}

test_modules_of_an_unfinished_upgrade_do_not_pass_for_whole() {
    upgraded_root_only_pair
    remove_from "$drive" 2 usr/lib/modules/6.2.0/modules.dep
    local before
    before=$(digest "$card")$(digest "$drive")
    expect 3 on_board rollback -n --from "$card"
    expect 3 on_board rollback -y --from "$card"
    assert_said 'kernel 6.2.0,'
    assert_equal "$(digest "$card")$(digest "$drive")" "$before" 'the disks after a refusal'
    destroy_superblock "$drive" 2
    expect 3 on_board rollback -y --from "$card"
    assert_said fsck
}

boot_the_card() {
    start_from "$card"
    board_mounts "$card" 1 /boot/firmware vfat
    expect 4 on_board verify --first-boot
}

# The card already starts its own root, so a refusal would protect nothing.
test_rollback_after_a_failed_trial_needs_no_modules() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() {
        echo 'Linux version 6.9.0-custom (me)' >tree/boot/kernel8.img
        sed -i /auto_initramfs/d tree/boot/config.txt
    }
    migrate_by_tryboot_to_root_only
    boot_the_card
    assert_equal "$(state_on "$card")" failed
    expect 0 on_board rollback -y --from "$card"
}

# After a good trial boot. The card also finishes a switch that could not be made permanent then.
assert_card_knows_it_is_stale() {
    local boot
    for boot in next later; do
        boot_the_card
        assert_contains "$(message_on "$card")" 'OLD CARD'
        assert_contains "$(message_on "$card")" 'bootshift switch'
        assert_equal "$(state_on "$card")" confirmed "the card's state at the $boot boot"
    done
    expect 3 on_board wipe -n "$drive"
}

test_a_stuck_switch_leaves_the_card_marked_as_old() {
    set_up rpi4 raspios_bookworm
    start_from "$card"
    migrate
    EEPROM_TOOL_FAULT=fails first_boot_with "$drive" /boot/firmware 1
    # The card has been told, so it knows without the drive too.
    assert_equal "$(read_file "$card" 2 /var/lib/bootshift/migration.json | jq -r .failure)" not-permanent
    assert_card_knows_it_is_stale
    assert_equal "$(state_on "$drive") $(staged_order "$card")" 'confirmed 0xf14'
}

test_a_card_that_took_no_writes_learns_of_a_stuck_switch_from_the_drive() {
    migrate_by_tryboot_to_root_only
    write_protect "$card"
    first_boot_with "$card" /boot/firmware 1
    blockdev --setrw "$card"
    assert_contains "$(read_file "$card" 1 /tryboot.txt)" cmdline=
    assert_card_knows_it_is_stale
    assert_names_root "$(loader_root "$card")" "$drive"
}

confirm_with_the_card_out() {
    set_up rpi4 raspios_bookworm
    start_from "$card"
    migrate
    assert_json '.switch | .mode == "full" and .trial == "tryboot"'
    without "$card" first_boot_with "$drive" /boot/firmware 0
}

test_a_card_that_is_put_back_learns_of_the_good_boot() {
    confirm_with_the_card_out
    flash_staged "$drive"
    first_boot_with "$drive" /boot/firmware 0
    without "$drive" boot_the_card
    assert_contains "$(message_on "$card")" 'OLD CARD'
    assert_equal "$(staged_order "$card")" ''

    local before
    before=$(digest "$card")
    first_boot_with "$drive" /boot/firmware 0
    assert_equal "$(digest "$card")" "$before" "the card, once it knows"
}

test_a_card_that_gave_the_drive_up_learns_of_its_good_boot() {
    confirm_with_the_card_out
    without "$drive" boot_the_card
    assert_equal "$(state_on "$card")" failed
    assert_card_knows_it_is_stale
}

test_a_card_that_was_rolled_back_while_out_stays_so() {
    confirm_with_the_card_out
    without "$drive" expect 0 bootshift rollback -y --from "$card"
    first_boot_with "$drive" /boot/firmware 4
    assert_equal "$(state_on "$card") $(state_on "$drive")" 'rolled-back rolled-back'
}

test_a_drive_confirms_itself_with_the_card_out() {
    confirm_with_the_card_out
    assert_equal "$(state_on "$drive") $(staged_order "$drive")" 'confirmed 0xf14'
    assert_contains "$(message_on "$drive")" 'If the card is in'
    assert_card_knows_it_is_stale
    expect 0 on_board rollback -y --from "$card"
    assert_lacks "$(boot_digest "$card")" try
}

test_a_full_card_still_gets_the_lasting_switch() {
    migrate_by_tryboot_to_root_only
    mount_partition "$card" 2 system
    local round
    for round in 1 2 3; do
        dd if=/dev/zero of="system/filler$round" bs=4k status=none 2>/dev/null || sync -f system
    done
    umount system
    sync "$card"
    first_boot_with "$card" /boot/firmware 0
    remove_from "$card" 2 filler1
    assert_names_root "$(loader_root "$card")" "$drive"
    assert_no_file "$card" 1 /tryboot.txt /tryline.txt
    expect 0 on_board rollback -Jy --from "$card"
    assert_json 'all(.plan[]; contains("try") | not)'
    assert_card_restored
}

test_verify_fails_a_drive_that_rollback_has_hidden() {
    set_up rpi4 raspios_bookworm
    printf '%s\n' '[all]' BOOT_ORDER=0xf14 >"$(eeprom_settings)"
    migrate
    expect 0 on_board verify "$drive"
    expect 0 on_board rollback -y --from "$card"
    expect 4 on_board verify -J "$drive"
    assert_json 'any(.notes[]; .code == "boot-files-hidden")'
}

test_a_step_that_changes_nothing_is_a_failure() {
    set_up odroid-xu4 armbian
    start_from "$card"
    expect 0 on_board migrate -y --no-bench --no-catch-up --from "$card" "$drive"
    mkdir idle
    ln -s /bin/true idle/rm
    PATH=$WORK/idle:$PATH expect 1 on_board rollback -y --from "$card"
    assert_said "the card's units could not be taken back"
    expect 0 on_board rollback -y --from "$card"
}

test_a_drive_that_was_used_before_any_good_boot_is_not_erased_untold() {
    set_up odroid-xu4 armbian
    migrate
    mount_partition "$drive" 1 used
    echo 'the only copy' >used/thesis
    umount used
    expect 3 on_board wipe -y --allow still-needed "$drive"
    assert_said /thesis
}
