# shellcheck shell=bash
# Every profile on a /sys tree, and what `status` makes of links, power and firmware.

assert_note() { assert_json "any(.notes[]; .code == \"$1\")"; }
assert_no_note() { assert_json "all(.notes[]; .code != \"$1\")"; }

# PROFILE, the drive's kind, its mode as shipped, and its mode with a U-Boot in SPI flash.
PROFILES='cubietruck sata root-only root-only
generic usb root-only root-only
odroid-m1 nvme root-only full
odroid-n2 usb root-only root-only
odroid-xu4 usb root-only root-only
orangepi-pc usb root-only root-only
orangepi5 nvme root-only full
rock-4c-plus usb root-only full
rock5b nvme root-only full
rockpi4 nvme root-only full
rockpro64 nvme root-only full
rpi-cm4 nvme full full
rpi-zero usb root-only root-only
rpi3 usb root-only root-only
rpi3-plus usb full full
rpi4 usb full full
rpi5 nvme full full'

test_every_profile_is_detected_and_picks_its_mode() {
    local profile bus plain with_loader
    expect 0 bootshift boards --json
    assert_equal "$(jq -r '.boards[].id' out)" "$(cut -d' ' -f1 <<<"$PROFILES")" "profiles under test"
    while read -r profile bus plain with_loader; do
        make_board "$profile"
        "add_${bus}_drive" drive0
        expect 0 on_board status --json
        assert_json ".board.id == \"$profile\" and .drives[0].bus == \"$bus\" and .drives[0].mode == \"$plain\""
        add_spi_flash 'mmc1 mmc0 nvme scsi usb pxe'
        expect 0 on_board status --json
        assert_json ".drives[0].mode == \"$with_loader\""
    done <<<"$PROFILES"
}

test_vendor_kernels_and_relatives_are_detected() {
    local pair
    make_board generic
    for pair in rockchip,rockpi=rockpi4 radxa,rock-4se=rockpi4 rockchip,rk3588s-orangepi-5=orangepi5 \
        rockchip,rk3568-odroid-m1=odroid-m1 hardkernel,odroid-hc1=odroid-xu4 raspberrypi,400=rpi4 \
        raspberrypi,model-zero-2-w=rpi3-plus raspberrypi,4-compute-module-s=rpi-cm4 \
        raspberrypi,5-compute-module=rpi5 raspberrypi,compute-module=rpi-zero cubietech,cubietruck-plus=generic; do
        identify Board "${pair%=*}" some,soc
        expect 0 on_board boards --json
        assert_json "[.boards[] | select(.detected).id] == [\"${pair#*=}\"]"
    done
}

test_an_unknown_board_is_told_so_and_can_get_a_profile() {
    make_board generic
    expect 0 on_board status
    assert_said 'No profile matches this machine (acme,anvil)'
    expect 0 on_board status --json --board rpi4
    assert_json '.board.is_this_machine == false and .firmware.order == null'
    expect 2 on_board status --board rpi9

    sys_put etc/bootshift/boards/anvil.ini $'[board]\nname = Anvil\ncompatible = acme,anvil\nbuses = sata\n[boot]\nmethod = card'
    expect 0 on_board status --json
    assert_json '.board.id == "anvil" and .notes == []'
    echo 'metod = card' >>sysroot/etc/bootshift/boards/anvil.ini
    expect 3 on_board status
    assert_said "anvil.ini: line 7: [boot] has no key 'metod'"
}

test_status_shows_links_and_a_sound_board_has_no_findings() {
    make_board rpi5
    add_card mmcblk0
    add_usb_drive sda
    add_nvme_drive nvme0n1 '8.0 GT/s PCIe' 1
    board_mounts mmcblk0 2 /
    board_mounts mmcblk0 1 /boot/firmware vfat
    expect 0 on_board status
    assert_said 'USB 5 Gb/s, uas, 04e8:4001'
    assert_said 'PCIe gen 3 x1'
    assert_said 'Boot order:  sd,nvme,usb'
    expect 0 on_board status --json
    assert_json '.notes == [] and .root.device == "mmcblk0p2" and .boot.bus == "sd"'
    assert_json '[.drives[] | [.name, .trim]] == [["mmcblk0", false], ["nvme0n1", true], ["sda", false]]'
}

test_status_names_what_holds_a_usb_drive_back() {
    make_board rpi4
    add_usb_drive sda 480 usb-storage
    add_usb_drive sdb 5000 uas 152d:0578
    add_usb_drive sdc 5000 usb-storage 1234:5678
    set_throttled 50000
    set_bootloader_date 2020-03-19
    expect 0 on_board status --json
    assert_json '[.notes[].code] | sort == ["bad-bridge", "no-uas", "old-bootloader", "under-voltage", "usb2-port"]'
    assert_json 'all(.notes[]; .remedy != null)'

    make_board rpi3-plus
    add_usb_drive sda 480 usb-storage
    expect 0 on_board status --json
    assert_json '.notes == []'
}

test_a_weak_supply_is_named() {
    make_board rpi5
    add_usb_drive sda
    set_supply 3000
    expect 0 on_board status
    assert_said 'will not boot from them'
    assert_said usb_max_current_enable=1
    set_supply 3000 1
    expect 0 on_board status --json
    assert_no_note weak-supply
}

test_an_old_second_stage_is_named() {
    pi_table card.img
    pi_trees 5e3da3da
    printf '%s\n' 'VC_BUILD_ID_TIME: 14:01:14' 'VC_BUILD_ID_TIME: Feb 12 2020' >tree/boot/start4.elf
    pi_format card.img
    local card
    card=$(attach card.img)
    make_board rpi4
    add_card "$card"
    add_usb_drive sda
    board_mounts "$card" 1 /boot/firmware vfat
    expect 0 on_board status
    assert_said 'start4.elf of 2020-02-12'
}

test_what_firmware_cannot_read_gets_root_only() {
    make_board rpi4
    add_usb_drive sda
    sys_put sys/block/sda/queue/logical_block_size 4096
    expect 0 on_board status --json
    assert_json '.drives[0] | .mode == "root-only" and (.mode_reason | contains("4096"))'

    make_board rpi3-plus
    add_usb_drive sda 480
    sys_put sys/block/sda/size 7814037168
    expect 0 on_board status --json
    assert_json '.drives[0] | .mode == "root-only" and (.mode_reason | contains("GPT"))'

    make_board rpi3
    add_usb_drive sda 480
    OTP_ROW_17=3020000a expect 0 on_board status --json
    assert_json '.drives[0].mode == "full"'
}

test_a_loader_has_to_list_the_drive() {
    make_board rockpi4
    add_nvme_drive nvme0n1 '2.5 GT/s'
    add_spi_flash
    expect 0 on_board status
    assert_said 'The card must stay in: neither SPI flash nor eMMC holds U-Boot'
    assert_said 'tune pcie-gen2'
    add_spi_flash 'mmc1 mmc0 usb0 pxe'
    expect 0 on_board status
    assert_said 'does not list NVMe'
    add_spi_flash
    add_card mmcblk1 MMC
    write_loader sysroot/dev/mmcblk1 'nvme0 mmc1 mmc0'
    expect 0 on_board status --json
    assert_json '.firmware.description == "U-Boot in eMMC" and .drives[1].mode == "full"'
}

test_a_missing_nvme_drive_is_explained() {
    make_board rockpi4
    expect 0 on_board status --json
    assert_note no-nvme
    rm -r sysroot/sys/bus/platform/drivers/rockchip-pcie
    expect 0 on_board status --json
    assert_note no-pcie
}

test_duplicate_ids_are_named_with_and_without_root() {
    make_pi_card card.img
    cp --sparse=always card.img copy.img
    make_board rpi4
    add_card "$(attach card.img)"
    add_usb_drive "$(attach copy.img)"
    expect 0 on_board status
    assert_said 'share disk ID 5e3da3da, PARTUUID 5e3da3da-01'

    make_board rpi4
    add_card mmcblk0
    add_usb_drive sda
    board_mounts mmcblk0 2 /
    board_mounts sda 2 /mnt
    sys_put run/udev/data/b179:2 E:ID_FS_UUID=abc
    sys_put run/udev/data/b8:2 E:ID_FS_UUID=abc
    chmod -R a+rX "$WORK"
    cp "$BOOTSHIFT" program
    expect 0 setpriv --reuid 65534 --regid 65534 --clear-groups ./program status --json --sysroot sysroot --state-dir state
    assert_note duplicate-ids
    assert_json '.firmware.order == ["sd", "usb"]'
}

test_a_capture_replays_and_holds_no_serial_number() {
    local profile
    for profile in rpi5 rockpi4; do
        make_board $profile
        add_card mmcblk0
        add_usb_drive sda 480 uas 152d:0578
        add_nvme_drive nvme0n1 '2.5 GT/s' 1
        board_mounts mmcblk0 2 /
        board_mounts sda 1 /home/SECRET
        dt_strings serial-number 10000000SECRET
        sys_put run/udev/data/b8:1 $'E:ID_SERIAL=SECRET\nE:ID_FS_UUID=abc'
        sys_put run/udev/data/b179:2 E:ID_FS_UUID=abc
        if [ $profile = rpi5 ]; then
            set_throttled 50005
            echo MAC_ADDRESS=SECRET >>"$(eeprom_settings)"
        else
            add_spi_flash 'nvme mmc1'
        fi
        expect 0 on_board status --json
        mv out original.json
        expect 0 on_board status --capture $profile.tar.gz
        rm -r sysroot
        mkdir $profile
        tar -xf $profile.tar.gz -C $profile
        expect 0 bootshift status --json --sysroot $profile
        diff original.json out
        expect 1 grep -r -e SECRET -e 5ec2e7ca $profile
    done
}
