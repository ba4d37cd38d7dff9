# shellcheck shell=bash
# Where the vendors' firmware would not do what a plan says, on the stand-ins for boards.
. "$ROOT/tests/integration/lib/switch.sh"

plan() { expect "${1:-0}" on_board migrate -Jn --no-bench --from "$card" "$drive"; }
assert_nothing_staged() { assert_no_file "$card" 1 /pieeprom.upd; }
add_to_config() { { read_file "$1" 1 /config.txt && echo "$2"; } >config.txt && mcopy -oi "$1@@$(partition_start "$1" 1)" config.txt ::; }

test_a_bootloader_newer_than_the_package_is_left_alone() {
    set_up rpi4 raspios_bookworm
    set_bootloader_date 2026-06-01
    migrate
    assert_said 'The boot order stays as it is'
    assert_nothing_staged
    assert_names_root "$(loader_root "$card")" "$drive"
}

test_a_system_without_the_vendors_tools_migrates() {
    set_up rpi4 debian
    rm -r sysroot/lib/firmware sysroot/sys/bus/nvmem
    PATH=${PATH#*:} migrate
    assert_nothing_staged
    assert_names_root "$(loader_root "$card")" "$drive"
}

test_only_an_adapter_that_is_no_hat_plus_gets_pcie_probe() {
    set_up rpi5 raspios_bookworm add_nvme_drive
    sed -i 's/0xf461/0xf146/' "$(eeprom_settings)"
    plan
    assert_lacks "$(cat out err)" PCIE_PROBE
    add_to_config "$card" dtparam=audio=on,nvme
    plan
    assert_said PCIE_PROBE
    dt_strings hat/product 'Raspberry Pi M.2 HAT+'
    plan
    assert_lacks "$(cat out err)" PCIE_PROBE
    rm -r sysroot/sys/firmware/devicetree/base/hat
    add_usb_drive "$drive"
    plan
    assert_lacks "$(cat out err)" PCIE_PROBE
}

test_an_update_that_would_never_be_flashed_is_refused() {
    local setting
    set_up rpi4 raspios_bookworm
    add_usb_drive "$card"
    cp "$(eeprom_settings)" settings
    for setting in ENABLE_SELF_UPDATE=0 $'[none]\nFREEZE_VERSION=1'; do
        cat settings - <<<"$setting" >"$(eeprom_settings)"
        expect 3 on_board boot -y --from "$card" --order usb,sd
        assert_said "${setting#*$'\n'}"
    done
    cp settings "$(eeprom_settings)"
    add_to_config "$card" bootloader_update=0
    expect 3 on_board boot -y --from "$card" --order usb,sd
    assert_said bootloader_update=0
    add_card "$card"
    expect 0 on_board boot -y --from "$card" --order usb,sd
}

test_a_flash_in_this_boot_is_not_undone() {
    local backup=var/lib/raspberrypi/bootloader/backup/pieeprom-backup.conf
    set_up rpi5 raspios_bookworm
    sys_put $backup BOOT_ORDER=0xf461
    plan 3
    assert_said 'Reboot once first'
    touch -d 2001-01-01 sysroot/$backup
    plan
}

arrive_with_an_order_staged() {
    set_up rpi4 raspios_bullseye
    start_from "$card"
    migrate
    first_boot_with "$drive" /boot 0
    assert_equal "$(staged_order "$card")" 0xf14
}

test_a_flashed_update_is_taken_off_the_card() {
    arrive_with_an_order_staged
    first_boot_with "$drive" /boot 0
    assert_equal "$(staged_order "$card")" 0xf14 "the order that is not flashed yet"
    flash_staged "$card"
    first_boot_with "$drive" /boot 0
    assert_nothing_staged
    assert_no_file "$card" 1 /pieeprom.sig
    assert_no_file "$card" 1 /RECOVERY.000
}

test_an_order_that_the_vendors_updater_replaced_is_staged_again() {
    arrive_with_an_order_staged
    # rpi-eeprom-update -a stages an image with the running settings.
    read_file "$card" 1 /pieeprom.upd >ours.upd
    rpi-eeprom-config --config "$(eeprom_settings)" --out pieeprom.upd ours.upd
    { sha256sum <pieeprom.upd | cut -c -64 && echo 'ts: 1790000000'; } >pieeprom.sig
    mcopy -oi "$card@@$(partition_start "$card" 1)" pieeprom.upd pieeprom.sig ::
    assert_equal "$(staged_order "$card")" 0xf41
    expect 4 on_board verify -J
    assert_json 'any(.notes[]; .code == "next-boot-is-old")'
    expect 0 on_board verify --settle
    assert_equal "$(staged_order "$card")" 0xf14
}

test_ubuntus_own_trial_comes_first() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() { tree_put boot /new/state unknown; }
    set_up rpi5 ubuntu add_nvme_drive
    plan 3
    assert_said 'Reboot once first'
}

test_usb_on_a_module_has_two_digits() {
    set_up rpi-cm4 raspios_bookworm
    printf '%s\n' '[all]' BOOT_ORDER=0xf1 >"$(eeprom_settings)"
    plan
    assert_said BOOT_ORDER=0xf15
    add_usb_drive "$drive" 5000 uas 04e8:4001 pcie/pci0000:00/0000:01:00.0
    plan
    assert_said BOOT_ORDER=0xf14
}

test_a_saved_environment_and_petitboot_rule() {
    make_board odroid-m1
    add_nvme_drive nvme0n1
    add_spi_flash 'mmc1 mmc0 nvme'
    add_saved_environment sysroot/dev/mtd0 $((0xf0000)) boot_targets=mmc1 bootdelay=2
    expect 0 on_board status --json
    assert_json '.drives[0].mode == "root-only" and .firmware.order == ["mmc1"]'
    printf x | dd of=sysroot/dev/mtd0 seek=$((0xf1000)) oflag=seek_bytes conv=notrunc status=none
    expect 0 on_board status --json
    assert_json '.drives[0].mode == "full"'
    sys_put sys/class/mtd/mtd1/type nor
    add_saved_environment sysroot/dev/mtd1 0 petitboot,timeout=10
    sys_put usr/lib/u-boot/platform_install.sh 'write_uboot_platform_mtd () { :; }'
    expect 0 on_board status --json
    assert_json '.drives[0] | .mode == "root-only" and (.mode_reason | test("Petitboot.*write_uboot_platform_mtd"))'
}

test_a_system_on_the_emmc_would_start_before_the_drive() {
    local emmc
    set_up rockpi4 armbian add_nvme_drive
    add_spi_flash 'mmc1 mmc0 nvme'
    make_disk emmc.img 64M <<<'start=2048'
    emmc=$(attach emmc.img)
    add_card "$emmc" MMC
    plan
    assert_lacks "$(cat out err)" 'With the card out'
    make_ext4 "$emmc" 1 tree/root
    plan
    assert_said "may start the system on ${emmc##*/}"
}

test_the_cards_own_loader_may_prefer_the_drive() {
    set_up rockpi4 radxa_os add_nvme_drive
    write_loader loader 'nvme mmc1 mmc0'
    dd if=loader of="$card" bs=1M seek=8 conv=fsync status=none
    migrate
    assert_no_file "$drive" 2 "$BOOT_FILE"
}

test_a_clone_warns_of_an_old_second_stage() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() { tree_put boot /start4.elf 'VC_BUILD_ID_TIME: Feb 12 2020'; }
    make_distro raspios_bullseye card.img
    expect 0 bootshift clone -y --board rpi4 card.img copy.img
    assert_said 'start4.elf of 2020-02-12'
    assert_lacks "$(cat out err)" 'should boot'
}

test_a_target_keeps_its_own_address_and_keys() {
    sector() { dd if="$1" bs=512 skip="$2" count=1 status=none | tr -d '\0'; }
    put_sector() { printf %s "$3" | dd of="$1" bs=512 seek="$2" conv=notrunc status=none; }
    make_distro armbian card.img
    truncate -s 160M copy.img
    put_sector card.img 7168 DVKR-card
    put_sector card.img 8192 SSKR-card
    put_sector copy.img 7168 DVKR-target
    expect 0 bootshift clone -y card.img copy.img
    assert_said "at sector 8192, and gets the source's"
    assert_equal "$(sector copy.img 7168) $(sector copy.img 8192)" 'DVKR-target SSKR-card'
}

test_a_system_without_an_initramfs_has_a_trial() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() { mkdir tree/root/tmp && touch tree/root/usr/sbin/{sh,blkid,init,mount,mountpoint,pivot_root,umount}; }
    set_up rpi3 raspios_bullseye
    remove_mailbox
    start_from "$card"
    migrate
    assert_json '.switch.trial == "early-switch"'
    assert_contains "$(read_file "$card" 1 /cmdline.txt)" init=/usr/local/lib/bootshift/early-switch
    assert_names_root "$(loader_root "$card")" "$card"
    first_boot_with "$card" /boot 0
    assert_lacks "$(read_file "$card" 1 /cmdline.txt)" init=
    assert_names_root "$(loader_root "$card")" "$drive"
    expect 0 on_board rollback -y
    assert_card_restored
}
