# shellcheck shell=bash
# The boot switch, the first boot and rollback.
. "$ROOT/tests/integration/lib/switch.sh"

test_root_only_trial_confirm_and_rollback() {
    set_up odroid-xu4 hardkernel
    migrate
    assert_json '.switch | .mode == "root-only" and .trial == "initramfs" and .state == "switched"'
    assert_names_root "$(loader_root "$card")" "$drive"
    assert_contains "$(read_file "$drive" 2 /etc/fstab)" 'LABEL=boot /media/boot'
    assert_differ "$(fs_tag "$drive" 1 LABEL)" boot
    assert_equal "$(trial_on "$drive")" pending
    read_file "$card" 1 /uInitrd >uInitrd
    mkimage -l uInitrd >/dev/null
    grep -qa bootshift/fallback uInitrd
    expect 0 on_board verify "$drive"
    expect 0 on_board verify "$card"

    start_from "$drive"
    board_mounts "$card" 1 /media/boot vfat
    sys_put run/bootshift/watch ''
    expect 0 on_board verify --first-boot
    assert_equal "$(state_on "$card") $(state_on "$drive") $(cat sysroot/run/bootshift/watch)" 'confirmed confirmed off'
    assert_no_file "$drive" 2 /etc/bootshift/on-trial
    assert_contains "$(message_on "$drive")" 'trial boot succeeded'
    read_file "$card" 1 /uInitrd >uInitrd
    grep -qa bootshift/fallback uInitrd || fail "the card has lost its way back to its own root"

    expect 3 on_board wipe -y "$drive"
    assert_said 'The safe order is: bootshift rollback'
    expect 0 on_board rollback -Jy
    assert_json '.reboot_needed and (.data_left | test("stays on the drive"))'
    assert_card_restored
    expect 4 on_board verify "$drive"
    expect 0 on_board rollback -y
    assert_card_restored
}

test_a_failed_trial_undoes_the_switch() {
    set_up odroid-xu4 armbian
    migrate
    assert_contains "$(read_file "$drive" 1 /etc/fstab)" '/media/mmcboot/boot /boot none bind'
    start_from "$card"
    sys_put run/bootshift/fallback drive-missing
    expect 4 on_board verify --first-boot
    assert_card_restored
    assert_contains "$(message_on "$card")" 'the drive did not appear'
    start_from "$card"
    expect 0 on_board status -J
    assert_json '.migration.state == "failed" and any(.notes[]; .code == "trial-failed")'
}

test_migrating_again_keeps_the_way_back() {
    set_up odroid-xu4 armbian
    migrate
    migrate
    assert_names_root "$(loader_root "$card")" "$drive"
    expect 0 bootshift rollback -n --from "$card"
    assert_names_root "$(loader_root "$card")" "$drive"
    expect 3 bootshift rollback --from "$card"
    expect 3 bootshift rollback -y --from "$drive"
    expect 0 bootshift rollback -y --from "$card"
    assert_card_restored
    assert_no_file "$card" 1 /etc/profile.d/bootshift.sh
}

test_migrating_again_keeps_the_boot_order() {
    set_up rpi4 raspios_bullseye
    migrate
    migrate
    assert_equal "$(staged_order "$card")" 0xf14 "the order that had been staged"
    flash_staged "$card"
    migrate
    flash_staged "$card"
    assert_equal "$(eeprom_order)" 0xf14 "the order that had been flashed"
    expect 0 on_board rollback -y --from "$card"
    assert_equal "$(staged_order "$card")" 0xf41
}

test_tryboot_sets_the_order_after_the_good_boot() {
    set_up rpi4 raspios_bullseye
    start_from "$card"
    migrate
    assert_json '.switch.trial == "tryboot"'
    assert_equal "$(armed_tryboot) $(staged_order "$card")" '1 '
    assert_equal "$(read_file "$card" 1 /tryboot.txt | tail -n 1)" cmdline=tryline.txt
    assert_equal "$(read_file "$card" 1 /tryline.txt)" \
        "console=tty1 root=PARTUUID=$(partuuid "$drive" 2) rootfstype=ext4 rootdelay=15 panic=10"
    cmp <(read_file "$drive" 2 /usr/local/lib/bootshift/bin/bootshift) "$BOOTSHIFT"

    first_boot_with "$drive" /boot 0
    assert_equal "$(staged_order "$card")" 0xf14
    assert_contains "$(message_on "$drive")" 'leave it in until then'
    flash_staged "$card"
    assert_lacks "$(boot_digest "$card")" try

    start_from "$card"
    expect 4 on_board verify --first-boot
    assert_contains "$(message_on "$card")" 'OLD CARD'
    expect 0 on_board rollback -y
    assert_equal "$(staged_order "$card")" 0xf41
}

test_one_shot_order_and_rollback_before_the_reboot() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() { echo dtparam=pciex1 >>tree/boot/config.txt; }
    set_up rpi5 raspios_bookworm add_nvme_drive
    start_from "$card"
    # Without this setting, the firmware may not see the drive.
    expect 0 on_board migrate -nJ --no-bench --from "$card" "$drive"
    assert_json '.switch.trial == "tryboot"'
    echo PCIE_PROBE=1 >>"$(eeprom_settings)"
    migrate
    assert_json '.switch.trial == "one-shot-order"'
    assert_equal "$(armed_order)" 0xf16
    assert_contains "$(read_file "$drive" 1 /cmdline.txt)" panic=10
    assert_card_restored
    expect 0 on_board rollback -y
    assert_equal "$(($(armed_order)))" 0
    assert_lacks "$(read_file "$drive" 1 /cmdline.txt)" panic=10
}

# pi_5_that_leaves_unanswered TAG...
pi_5_that_leaves_unanswered() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() { echo dtparam=pciex1 >>tree/boot/config.txt; }
    set_up rpi5 raspios_bookworm add_nvme_drive
    start_from "$card"
    echo PCIE_PROBE=1 >>"$(eeprom_settings)"
    mkdir -p mailbox
    printf '%s\n' "$@" >mailbox/unanswered
}

test_tryboot_is_planned_where_the_one_shot_order_gets_no_answer() {
    pi_5_that_leaves_unanswered 0x0003008b 0x0003808b
    expect 0 on_board migrate -nJ --no-bench --from "$card" "$drive"
    assert_json '.switch.trial == "tryboot"'
    migrate
    assert_equal "$(armed_tryboot) $(armed_order)" "1 0x0"
}

test_a_one_shot_order_that_reads_back_is_armed() {
    pi_5_that_leaves_unanswered 0x0003808b
    migrate
    assert_json '.switch.trial == "one-shot-order"'
    assert_equal "$(armed_tryboot) $(armed_order)" "0 0xf16"
}

test_the_plan_says_where_no_trial_is_possible() {
    set_up rpi4 raspios_bullseye
    expect 0 on_board migrate -n --no-bench --from "$card" "$drive"
    assert_said 'No trial boot is possible'
    assert_card_restored
    migrate
    assert_equal "$(staged_order "$card")" 0xf14
    expect 0 on_board rollback -y --from "$card"
    assert_card_restored
}

test_a_barest_card_migrates() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() { rm -r tree/boot/{config.txt,kernel8.img} tree/root/{usr,var,lib,sbin}; }
    set_up rpi4 raspios_bullseye
    expect 0 on_board migrate -nJ --no-bench --from "$card" "$drive"
    assert_json 'any(.notes[]; .code == "init-not-found")'
    migrate
    assert_json '[.notes[] | select(.code == "init-not-found")] | length == 1'
    assert_names_root "$(loader_root "$drive")" "$drive"
    expect 0 on_board verify "$drive"
    expect 0 on_board rollback -y --from "$card"
}

test_rollback_hides_a_drive_that_the_loader_prefers() {
    set_up rockpi4 radxa_os add_nvme_drive
    add_spi_flash 'nvme mmc1 mmc0'
    migrate
    assert_json '.switch | .mode == "full" and .trial == "initramfs" and .card_starts_drive == false'
    assert_card_restored
    expect 0 on_board rollback -y --from "$card"
    assert_no_file "$drive" 2 "$BOOT_FILE"
    assert_contains "$(read_file "$drive" 2 "$BOOT_FILE.bootshift-off")" "$(fs_tag "$drive" 2 UUID)"
}

test_a_kernel_upgrade_reaches_the_card_and_rollback_brings_its_modules() {
    set_up rockpi4 radxa_os add_nvme_drive
    migrate
    assert_json '.switch.mode == "root-only"'
    start_from "$drive"
    expect 0 on_board verify --first-boot

    mount_partition "$drive" 2 private
    install -d -m 700 private/boot/keys
    touch private/boot/keys/one
    umount private
    upgrade_kernel
    assert_equal "$(stat -c %a system/media/mmcboot/boot/keys)" 700
    cmp {system,system/media/mmcboot}/boot/vmlinuz-6.2.0
    cmp {system,system/media/mmcboot}"$BOOT_FILE"

    expect 0 on_board rollback -y
    assert_contains "$(cat "system/media/mmcboot$BOOT_FILE")" vmlinuz-6.2.0
    assert_contains "$(cat "system/media/mmcboot$BOOT_FILE")" "root=UUID=$DISTRO_UUID"
    diff -r {system,system/media/mmcboot}/usr/lib/modules/6.2.0
}

test_missing_drivers_are_added_or_refused() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() { sample_initramfs "tree/boot/initrd.img-$DISTRO_KERNEL"; }
    set_up rpi4 debian
    migrate
    read_file "$drive" 1 "/initrd.img-$DISTRO_KERNEL" >initrd
    dd if=initrd iflag=skip_bytes skip="$(grep -abo 070701 initrd | head -n 1 | cut -d: -f1)" status=none >addition
    assert_equal "$(cpio --quiet -i --to-stdout bootshift/uas.ko <addition)" 'code of uas'

    expect 0 on_board rollback -y --from "$card"
    mcopy -o -i "$card@@$(partition_start "$card" 1)" - ::config.txt <<<"kernel=vmlinuz-$DISTRO_KERNEL"
    sync "$card"
    local before
    before=$(digest "$drive")
    expect 3 on_board migrate -y --no-bench --from "$card" "$drive"
    assert_said usb_storage
    assert_equal "$(digest "$drive")" "$before"
}

test_every_released_record_is_read() {
    local sample
    make_board rpi4
    add_usb_drive sda
    board_mounts sda 2 /
    for sample in "$ROOT"/tests/formats/migration-*.json; do
        install -D "$sample" sysroot/var/lib/bootshift/migration.json
        expect 0 on_board verify -J
        assert_json '.migration | .state == "switched" and .mode == "root-only" and .running_from == "drive"'
        assert_json ".migration | .goal == \"trial\" and .drive.id == $(jq .drive.id "$sample")"
    done
    sed -i 's/"version": *[0-9]*/"version": 999/' sysroot/var/lib/bootshift/migration.json
    expect 3 on_board rollback -y
    assert_said newer
}

test_a_board_without_bootshift_ends_its_own_trial() {
    set_up odroid-xu4 armbian
    migrate
    mount_partition "$drive" 1 system
    [ -e system/etc/bootshift/on-trial ]
    # shellcheck disable=SC2046 # the unit's command line
    in_system "$WORK/system" $(sed -n 's/^ExecStart=//p' system/etc/systemd/system/multi-user.target.wants/bootshift-first-boot.service)
    [ ! -e system/etc/bootshift/on-trial ]
    assert_contains "$(in_system "$WORK/system" /bin/sh -ic '. /etc/profile.d/bootshift.sh' 2>/dev/null)" succeeded
}

test_the_controller_in_use_is_added_too() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() {
        echo kernel/odd-phy.ko: >>"tree/root/usr/lib/modules/$DISTRO_KERNEL/modules.dep"
        tree_put root "/usr/lib/modules/$DISTRO_KERNEL/kernel/odd-phy.ko" 'code of odd-phy'
    }
    set_up odroid-xu4 hardkernel
    sys_link "sys/devices/platform/${drive##*/}.xhci/supplier:platform:phy/supplier" sys/devices/platform/phy
    sys_link sys/devices/platform/phy/driver/module sys/module/odd_phy
    start_from "$card"
    migrate
    read_file "$card" 1 /uInitrd | grep -ac 'code of odd-phy' >/dev/null
    assert_contains "$(read_file "$drive" 2 /etc/initramfs-tools/modules)" odd_phy
}
