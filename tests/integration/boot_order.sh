# shellcheck shell=bash
# `bootshift boot` on the stand-ins for a Raspberry Pi's EEPROM.

eeprom_board() {
    make_pi_card card.img
    make_board "$1"
}

boot() { on_board boot --from card.img "$@"; }

# refused STATUS ARGUMENTS...: and the card is as it was.
refused() {
    local before status=$1
    shift
    before=$(digest card.img)
    expect "$status" boot "$@"
    assert_equal "$(digest card.img)" "$before" "the card"
}

test_the_order_is_staged_with_other_settings_and_version_kept() {
    eeprom_board rpi4
    refused 0 --order usb,sd --dry-run
    assert_said 'from sd,usb to usb,sd (0xf14), keeping the bootloader of 2025-05-08'
    refused 3 --order usb,sd
    expect 0 boot --order usb,sd --yes
    assert_equal "$(staged_settings card.img)" "$(printf '%s\n' '[all]' BOOT_UART=0 WAKE_ON_GPIO=1 BOOT_ORDER=0xf14)"
    assert_clean card.img 1
    expect 0 boot --json
    assert_json '.firmware | .order == ["sd", "usb"] and .staged_order == ["usb", "sd"]'
    refused 0 --order usb,sd --yes
    assert_said 'nothing to change'

    flash_staged card.img
    expect 0 boot --json
    assert_json '.firmware | .order == ["usb", "sd"] and .staged_order == null'
    assert_json '.firmware.description == "EEPROM bootloader of 2025-05-08"'
    expect 0 boot --order sd,usb --yes
    flash_staged card.img
    assert_equal "$(eeprom_order)" 0xf41
}

test_without_from_the_mounted_boot_partition_is_used() {
    local card
    eeprom_board rpi5
    card=$(attach card.img)
    add_card "$card"
    expect 3 on_board boot --order nvme,sd --yes
    assert_said 'no boot partition'
    board_mounts "$card" 1 /boot/firmware vfat
    expect 0 on_board boot --order nvme,sd --yes
    assert_equal "$(staged_order "$card")" 0xf16
    assert_contains "$(staged_settings "$card")" PCIE_PROBE=1
}

test_an_old_bootloader_is_updated_from_another_channel_only_where_it_must() {
    eeprom_board rpi4
    rm sysroot/lib/firmware/raspberrypi/bootloader-2711/default/*
    add_eeprom_release default 2020-04-16
    add_eeprom_release latest 2021-03-18
    set_bootloader_date 2020-03-19
    refused 3 --order usb,sd --yes
    assert_said --update-firmware
    expect 0 boot --order usb,sd --update-firmware --yes
    assert_said "to 2021-03-18, moving to release channel 'latest'"
    assert_equal "$(cat sysroot/etc/default/rpi-eeprom-update)" 'FIRMWARE_RELEASE_STATUS="latest"'
    assert_equal "$(read_file card.img 1 /recovery.bin)" 'the flasher of latest'

    mdel -i "card.img@@$(partition_start card.img 1)" ::recovery.bin ::pieeprom.sig
    make_board rpi4
    add_eeprom_release latest 2026-01-01
    expect 0 boot --update-firmware --yes
    assert_said 'from 2025-05-08 to 2025-11-05'
    assert_equal "$(staged_order card.img)" 0xf41
}

test_the_version_changes_only_where_its_image_is_gone() {
    eeprom_board rpi4
    set_bootloader_date 2026-06-01
    refused 3 --order usb,sd --yes --allow firmware-update
    add_eeprom_release latest 2026-07-01
    refused 3 --order usb,sd --yes
    assert_said '--allow firmware-update'
    set_bootloader_date 2025-08-27
    printf '%s\n' '[none]' FREEZE_VERSION=1 >>"$(eeprom_settings)"
    refused 3 --order usb,sd --yes
    assert_said FREEZE_VERSION
    sed -i /FREEZE/d "$(eeprom_settings)"
    expect 0 boot --order usb,sd --yes
    assert_said 'from 2025-08-27 to 2025-11-05'
}

test_a_bootloader_that_the_package_lacks_migrates_and_rolls_back() {
    eeprom_board rpi4
    set_bootloader_date 2025-08-27
    truncate -s 256M drive.img
    expect 0 on_board migrate --from card.img drive.img --yes --no-bench
    assert_said 'from 2025-08-27 to 2025-11-05'
    flash_staged card.img
    rm sysroot/lib/firmware/raspberrypi/bootloader-2711/default/pieeprom-*
    add_eeprom_release default 2026-05-17
    expect 0 on_board rollback --from card.img --yes
    assert_equal "$(staged_order card.img)" 0xf41
}

test_an_order_that_would_hang_is_refused() {
    eeprom_board rpi5
    refused 3 --order usb,rpiboot,sd --yes
    assert_said 'Put rpiboot last'
    refused 3 --order 0xf134 --yes
    refused 3 --order usb-soc,sd --yes
    refused 0 --order usb,sd,rpiboot --dry-run
}

test_a_tool_that_fails_or_lies_stages_nothing() {
    eeprom_board rpi4
    EEPROM_TOOL_FAULT=ignores-config refused 3 --order usb,sd --yes
    assert_said 'lacks the settings asked for'
    EEPROM_TOOL_FAULT=fails refused 3 --order usb,sd --yes
    assert_said 'the image is damaged'
}

test_a_full_boot_partition_is_left_without_a_half_update() {
    eeprom_board rpi4
    head -c 8000000 /dev/zero >sysroot/lib/firmware/raspberrypi/bootloader-2711/default/recovery.bin
    head -c 58000000 /dev/zero >filler
    mcopy -i "card.img@@$(partition_start card.img 1)" filler ::
    expect 1 boot --order usb,sd --yes
    assert_lacks "$(mdir -b -i "card.img@@$(partition_start card.img 1)" ::)" eeprom
    assert_clean card.img 1
}

test_what_cannot_be_set_is_refused() {
    eeprom_board rpi4
    refused 2 --order usb,floppy --yes
    refused 3 --order usb --yes
    assert_said '--allow no-card'
    dt_number chosen/bootloader/signed 1
    refused 3 --order usb,sd --yes
    assert_said 'secure boot'
    make_board rpi-cm4
    refused 3 --order nvme,sd --yes
    assert_said rpiboot
    make_board rockpi4
    refused 3 --order nvme,sd --yes
    assert_said armbian-install
    refused 3 --order usb,sd --yes --board rpi4
    assert_said 'this machine is not'
}

# migrated PROFILE: a card that has been moved to a drive on the board's usual bus.
migrated() {
    eeprom_board "$1"
    cp "$(eeprom_settings)" settings.before
    truncate -s 256M drive.img
    expect 0 on_board migrate --from card.img drive.img --yes --no-bench
}

test_rollback_cancels_a_staged_order_here_or_on_another_computer() {
    local place
    for place in on_board bootshift; do
        rm -rf card.img drive.img state
        migrated rpi4
        assert_equal "$(staged_order card.img)" 0xf14
        expect 0 $place rollback --from card.img --yes
        assert_lacks "$(mdir -b -i "card.img@@$(partition_start card.img 1)" ::)" pieeprom
        assert_equal "$(staged_order card.img)" ''
    done
}

test_rollback_restores_a_flashed_order_exactly() {
    migrated rpi5
    flash_staged card.img
    assert_equal "$(eeprom_order)" 0xf416
    expect 0 on_board rollback --from card.img --yes
    flash_staged card.img
    cmp "$(eeprom_settings)" settings.before
}

test_rollback_keeps_settings_made_since() {
    migrated rpi4
    flash_staged card.img
    echo POWER_OFF_ON_HALT=1 | tee -a settings.before >>"$(eeprom_settings)"
    expect 0 on_board rollback --from card.img --yes
    flash_staged card.img
    cmp "$(eeprom_settings)" settings.before
}

test_rollback_says_when_it_cannot_restore_the_order() {
    migrated rpi4
    flash_staged card.img
    rm sysroot/lib/firmware/raspberrypi/bootloader-2711/default/pieeprom-*
    expect 0 on_board rollback --from card.img --yes
    assert_said 'bootshift boot --order sd,usb'
}

test_a_locked_eeprom_is_left_to_rpiboot() {
    migrated rpi-cm4
    assert_said 'BOOT_ORDER=0xf416 with rpiboot'
    assert_lacks "$(mdir -b -i "card.img@@$(partition_start card.img 1)" ::)" pieeprom
}
