# shellcheck shell=bash
# Boards that the first release migrated, in each state that it left them in, under this one.
. "$ROOT/tests/integration/lib/released.sh"

# The release's own copy runs at each boot, and could not read the newer record.
assert_taken_over() {
    local disk program=/usr/local/lib/bootshift/bin/bootshift
    for disk in "$card" "$drive"; do
        assert_equal "$(read_file "$disk" "$ROOT_NUMBER" /var/lib/bootshift/migration.json | jq .version)" 2 "the record on $disk"
        ! has_file "$disk" "$ROOT_NUMBER" "$program" || read_file "$disk" "$ROOT_NUMBER" "$program" | cmp - "$BOOTSHIFT"
    done
}

# confirm [BOOT_DISK MOUNT_POINT]: a good boot of the drive.
confirm() {
    start_from "$drive"
    [ $# = 0 ] || board_mounts "$1" 1 "$2" vfat
    expect 0 on_board verify -J --first-boot
    assert_json '.migration.next_boot == "drive"'
    assert_equal "$(state_on "$card") $(state_on "$drive")" 'confirmed confirmed'
    assert_no_file "$drive" "$ROOT_NUMBER" /etc/bootshift/on-trial /etc/systemd/system/bootshift-deadline.timer
    assert_taken_over
}

roll_back() {
    expect 0 on_board rollback -y "$@"
    assert_equal "$(state_on "$card") $(state_on "$drive")" 'rolled-back rolled-back'
    assert_names_root "$(loader_root "$card")" "$card"
    assert_no_file "$card" "$ROOT_NUMBER" /etc/systemd/system/bootshift-first-boot.service /etc/bootshift/moved-to
    assert_taken_over
}

switch_from_the_card() {
    start_from "$card"
    expect 0 on_board switch -y "$drive"
    assert_taken_over
}

test_root_only_on_trial_is_confirmed_and_rolled_back() {
    released root-only switched
    confirm "$card" /media/boot
    assert_names_root "$(loader_root "$card")" "$drive"
    roll_back
    assert_card_restored
}

test_root_only_on_trial_falls_back() {
    released root-only switched
    start_from "$card"
    sys_put run/bootshift/fallback drive-missing
    expect 4 on_board verify --first-boot
    assert_equal "$(state_on "$card")" failed
    assert_card_restored
    assert_taken_over
}

test_root_only_confirmed_is_rolled_back_on_another_computer() {
    released root-only confirmed
    roll_back --from "$card"
    assert_card_restored
}

test_root_only_confirmed_goes_back_with_its_data() {
    COPIED_JUST_NOW=1 released root-only confirmed
    mount_partition "$drive" 2 system
    echo since >system/readings
    umount system
    confirm "$card" /media/boot
    roll_back --with-data
    assert_equal "$(read_file "$card" 2 /readings)" since
    assert_card_restored
    expect 0 on_board verify "$card"
}

# switch_root_only_again STATE
switch_root_only_again() {
    released root-only "$1"
    switch_from_the_card
    assert_names_root "$(loader_root "$card")" "$drive"
    confirm "$card" /media/boot
    roll_back
    assert_card_restored
}

test_root_only_that_fell_back_is_switched_again() { switch_root_only_again fell-back; }
test_root_only_that_was_rolled_back_is_switched_again() { switch_root_only_again rolled-back; }

confirm_pi() {
    confirm "$drive" /boot
    assert_no_file "$card" 1 /tryboot.txt /tryline.txt
    flash_staged "$card"
    assert_equal "$(eeprom_order)" 0xf14
}

roll_pi_back() {
    roll_back
    flash_staged "$card"
    assert_equal "$(eeprom_order) $(armed_tryboot)" '0xf41 0'
    assert_no_file "$card" 1 /tryboot.txt /tryline.txt
}

test_tryboot_on_trial_is_confirmed_and_rolled_back() {
    released tryboot switched
    confirm_pi
    roll_pi_back
}

test_tryboot_is_rolled_back_before_its_reboot() {
    released tryboot switched
    start_from "$card"
    sys_put proc/sys/kernel/random/boot_id \
        "$(jq -r .boot_id sysroot/var/lib/bootshift/migration.json)"
    vcmailbox 0x38064 4 4 1 >/dev/null
    roll_pi_back
    assert_card_restored
}

test_tryboot_confirmed_is_rolled_back() {
    released tryboot confirmed
    sed -i 's/^BOOT_ORDER=.*/BOOT_ORDER=0xf14/' "$(eeprom_settings)"
    confirm_pi
    roll_pi_back
}

# switch_pi_again STATE
switch_pi_again() {
    released tryboot "$1"
    switch_from_the_card
    assert_equal "$(armed_tryboot)" 1
    assert_contains "$(read_file "$card" 1 /tryline.txt)" "root=PARTUUID=$(partuuid "$drive" 2)"
    confirm_pi
    roll_pi_back
}

test_tryboot_that_was_cut_short_is_switched_again() { switch_pi_again interrupted; }
test_tryboot_that_fell_back_is_switched_again() { switch_pi_again fell-back; }
test_tryboot_that_was_rolled_back_is_switched_again() { switch_pi_again rolled-back; }

test_a_one_shot_order_is_confirmed_and_rolled_back() {
    released one-shot-order switched
    confirm "$drive" /boot/firmware
    assert_lacks "$(read_file "$drive" 1 /cmdline.txt)" panic=10
    flash_staged "$card"
    assert_equal "$(eeprom_order)" 0xf416
    roll_back
    assert_equal "$(staged_order "$card")" 0xf461
}

test_a_preferred_drive_is_confirmed_and_rolled_back() {
    released full-initramfs switched
    confirm
    cmp <(read_file "$drive" 1 "/boot/uInitrd-$DISTRO_KERNEL") <(read_file "$card" 1 "/boot/uInitrd-$DISTRO_KERNEL")
    expect 0 on_board rollback -y
    assert_no_file "$drive" 1 /boot/boot.scr
    assert_card_restored
}

test_a_hidden_drive_is_switched_again() {
    released full-initramfs rolled-back
    switch_from_the_card
    has_file "$drive" 1 /boot/boot.scr
    assert_equal "$(trial_on "$drive")" pending
    confirm
}
