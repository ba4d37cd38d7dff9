# shellcheck shell=bash
# Systems that name their partitions in other ways than root= and /etc/fstab, and the verdict on a copy.

FAT_SERIAL=1A2B-3C4D DATA_UUID=0d0a0d0a-1111-4222-8333-444455556666

# appliance CMDLINE: the trees of a Pi's card with a kernel, and nothing else yet.
appliance() {
    rm -rf tree
    two_partitions card.img
    mkdir -p tree/root
    sample_kernel tree/boot kernel8.img
    tree_put boot /config.txt arm_64bit=1
    tree_put boot /cmdline.txt "$1"
    truncate -s 200M copy.img
}

# format [BOOT_LABEL [ROOT_LABEL]]
format() {
    make_fat card.img 1 tree/boot -i "${FAT_SERIAL/-/}" -n "${1:-BOOT}"
    make_ext4 card.img 2 tree/root -U $DATA_UUID -L "${2:-data}"
}

# cloned VERDICT [OPTION...]
cloned() {
    expect 0 bootshift clone -Jy card.img copy.img "${@:2}"
    assert_json ".verdict == \"$1\""
}

assert_grew() { [ "$(partition_size copy.img "$1")" -gt "$(partition_size card.img "$1")" ] || fail "partition $1 did not grow"; }

needs_its_ids() {
    expect 3 bootshift clone -y card.img copy.img
    assert_said "$1"
    assert_said --keep-ids
    assert_no_table copy.img
}

test_libreelec() {
    appliance "boot=UUID=$FAT_SERIAL disk=UUID=$DATA_UUID quiet"
    tree_put boot /SYSTEM hsqs
    format
    cloned should-boot
    assert_equal "$(read_file copy.img 1 /cmdline.txt)" "boot=UUID=$(fs_tag copy.img 1 UUID) disk=UUID=$(fs_tag copy.img 2 UUID) quiet"
    assert_grew 2
    expect 0 bootshift verify copy.img
    mcopy -oi "copy.img@@$(partition_start copy.img 1)" tree/boot/cmdline.txt ::
    expect 4 bootshift verify copy.img
}

test_batocera() {
    appliance 'console=tty3 dev=LABEL=BATOCERA rootwait'
    tree_put boot /boot/batocera hsqs
    format BATOCERA SHARE
    expect 0 bootshift verify card.img
    cloned should-boot
    assert_differ "$(fs_tag copy.img 1 LABEL)" BATOCERA
    assert_equal "$(read_file copy.img 1 /cmdline.txt)" "console=tty3 dev=LABEL=$(fs_tag copy.img 1 LABEL) rootwait"
    assert_equal "$(fs_tag copy.img 2 LABEL)" SHARE
    assert_grew 2
}

test_volumio() {
    appliance "imgpart=UUID=$DISTRO_UUID bootpart=UUID=$FAT_SERIAL datapart=UUID=$DATA_UUID imgfile=/volumio_current.sqsh"
    make_disk card.img 128M <<<$'label: dos\n4M,34M,c\n38M,60M\n98M,+'
    tree_put root /volumio_current.sqsh hsqs
    tree_put data /dyn/etc/fstab "UUID=$FAT_SERIAL /boot vfat defaults 0 1"
    make_fat card.img 1 tree/boot -i "${FAT_SERIAL/-/}"
    make_ext4 card.img 2 tree/root -U "$DISTRO_UUID"
    make_ext4 card.img 3 tree/data -U $DATA_UUID
    cloned should-boot
    assert_contains "$(read_file copy.img 1 /cmdline.txt)" "imgpart=UUID=$(fs_tag copy.img 2 UUID) "
    assert_contains "$(read_file copy.img 3 /dyn/etc/fstab)" "UUID=$(fs_tag copy.img 1 UUID) "
    assert_grew 3
}

test_a_system_that_is_not_understood_is_unchecked() {
    appliance 'modules=loop,squashfs quiet'
    format
    expect 0 bootshift verify card.img
    expect 0 bootshift clone -y card.img copy.img
    assert_said 'Whether the copy boots is unchecked'
    assert_lacks "$(cat out err)" 'should boot'
}

test_a_store_is_never_edited() {
    local entry=$'label a\n linux ../Image\n initrd ../initrd\n append'
    appliance ''
    rm -r tree/boot/*
    tree_put initramfs /nix/store/abc-fsinfo /dev/disk/by-label/NIXOS_SD
    sample_kernel tree/root/boot Image
    (cd tree/initramfs && find . | cpio --quiet -o -H newc | zstd) >tree/root/boot/initrd
    tree_put root /boot/extlinux/extlinux.conf "$entry quiet"
    format FIRMWARE NIXOS_SD
    needs_its_ids abc-fsinfo
    tree_put root /boot/extlinux/extlinux.conf "$entry init=/nix/store/abc-system/init"
    format FIRMWARE NIXOS_SD
    needs_its_ids extlinux.conf
    cloned unchecked --keep-ids
}

test_each_ostree_deployment_and_what_grub_includes() {
    local deployment=/ostree/deploy/fedora-iot/deploy/abc
    appliance ''
    rm -r tree/boot/*
    # shellcheck disable=SC2016 # GRUB's variable
    tree_put boot /EFI/fedora/grub.cfg 'source ${config_directory}/bootuuid.cfg'
    tree_put boot /EFI/fedora/bootuuid.cfg "set BOOT_UUID=\"$DATA_UUID\""
    sample_kernel tree/root/boot vmlinuz
    tree_put root /boot/loader/entries/a.conf 'linux /boot/vmlinuz' "options root=PARTUUID=$(disk_id card.img)-02"
    tree_put root $deployment.0/etc/fstab "UUID=$FAT_SERIAL /boot/efi vfat defaults 0 2"
    tree_put root $deployment.1/etc/fstab "UUID=$FAT_SERIAL /boot/efi vfat defaults 0 2"
    format
    cloned should-boot
    assert_json '[.plan.edits[].path] | index("/EFI/fedora/bootuuid.cfg")'
    assert_equal "$(read_file copy.img 1 /EFI/fedora/bootuuid.cfg)" "set BOOT_UUID=\"$(fs_tag copy.img 2 UUID)\""
    assert_contains "$(read_file copy.img 2 $deployment.0/etc/fstab)" "$(fs_tag copy.img 1 UUID)"
    assert_contains "$(read_file copy.img 2 $deployment.1/etc/fstab)" "$(fs_tag copy.img 1 UUID)"
}

# slots NAME: a GPT with two system slots and, last, a data partition.
slots() {
    distro_raspios_bullseye card.img
    make_disk card.img 160M <<<$'label: gpt\nsize=34M, type=U\nsize=40M\nsize=40M\nsize=30M, name='"$1"
    tree_put boot /cmdline.txt "root=PARTUUID=$(partuuid card.img 2) rootwait"
    tree_put root /etc/fstab '# empty'
    mkdir tree/data
    make_fat card.img 1 tree/boot
    make_ext4 card.img 2 tree/root
    make_ext4 card.img 4 tree/data
    truncate -s 300M copy.img
}

test_the_data_partition_takes_the_new_space_and_not_a_slot() {
    slots data
    cloned should-boot
    assert_grew 4
    assert_equal "$(partition_size copy.img 2)" "$(partition_size card.img 2)"
}

test_home_assistant_keeps_its_ids() {
    slots hassos-data
    needs_its_ids updater
    cloned unchecked --keep-ids
    assert_grew 4
}

test_an_empty_command_line_gets_one_verdict() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() { : >tree/boot/cmdline.txt; }
    make_distro raspios_bullseye card.img
    cloned unchecked
    assert_json '.verdict_reasons == ["root-not-named"]'
}

migrated() { expect "$1" on_board migrate -y --from card.img copy.img; }

test_migrate_moves_the_appliances_that_it_knows() {
    make_board rpi4
    appliance "boot=UUID=$FAT_SERIAL disk=UUID=$DATA_UUID"
    format
    migrated 3
    assert_said 'bootshift clone card.img copy.img'
    tree_put boot /SYSTEM hsqs
    format
    migrated 0
    assert_equal "$(staged_order card.img)" 0xf14
    assert_contains "$(read_file copy.img 1 /cmdline.txt)" "$(fs_tag copy.img 2 UUID)"
    assert_contains "$(read_file card.img 1 /cmdline.txt)" $DATA_UUID
    make_board odroid-xu4
    migrated 3

    make_board rpi4
    slots hassos-data
    migrated 3
    assert_said 'bootshift clone --keep-ids card.img copy.img'
}

# runs_appliance DISK: the board as it is after a boot of LibreELEC from that disk.
runs_appliance() {
    : >sysroot/proc/self/mountinfo
    board_mounts "$1" 1 /flash vfat
    sys_put flash/bootshift-migration.json "$(read_file "$1" 1 /bootshift-migration.json)"
}

test_an_appliance_has_a_record_and_a_way_back() {
    local card drive
    make_board rpi4
    appliance "boot=UUID=$FAT_SERIAL disk=UUID=$DATA_UUID"
    tree_put boot /SYSTEM hsqs
    format
    card=$(attach card.img) drive=$(attach copy.img)
    add_card "$card"
    add_usb_drive "$drive"
    expect 0 on_board migrate -y --from "$card" "$drive"
    flash_staged "$card"
    runs_appliance "$drive"
    expect 0 on_board status -J
    assert_json '.migration | .running_from == "drive" and .next_boot == "drive"'
    expect 3 on_board wipe -y "$drive"
    assert_said still-needed
    expect 3 on_board rollback -y --with-data
    assert_said 'an appliance has no catch-up'

    expect 0 on_board rollback -y
    assert_equal "$(staged_order "$card")" 0xf41
    flash_staged "$card"
    runs_appliance "$card"
    expect 0 on_board status -J
    assert_json '.migration | .state == "rolled-back" and .next_boot == "card"'
    expect 0 on_board wipe -n "$drive"
    expect 0 on_board switch -y "$drive"
    assert_equal "$(staged_order "$card")" 0xf14
}

test_an_appliance_is_hidden_from_a_firmware_that_prefers_its_drive() {
    local card drive
    make_board rpi4
    make_eeprom 2711 0xf14
    appliance "boot=UUID=$FAT_SERIAL disk=UUID=$DATA_UUID"
    tree_put boot /SYSTEM hsqs
    tree_put boot /start4.elf firmware
    format
    card=$(attach card.img) drive=$(attach copy.img)
    add_card "$card"
    add_usb_drive "$drive"
    expect 0 on_board migrate -y --from "$card" "$drive"
    has_file "$drive" 1 /start4.elf
    expect 0 on_board rollback -y --from "$card"
    ! has_file "$drive" 1 /start4.elf || fail 'the drive would still start'
    expect 0 on_board switch -y --from "$card" "$drive"
    has_file "$drive" 1 /start4.elf
}

test_openwrt_is_moved_and_stays_unchecked() {
    make_board rpi4
    appliance ''
    tree_put boot /cmdline.txt "root=PARTUUID=$(disk_id card.img)-02 rootfstype=squashfs,ext4 rootwait"
    tree_put boot /partuuid.txt "$(disk_id card.img)"
    make_fat card.img 1 tree/boot
    printf 'hsqs%024d\4\0\0\0' 0 | dd of=card.img seek="$(partition_start card.img 2)" oflag=seek_bytes conv=notrunc status=none
    migrated 0
    assert_equal "$(read_file copy.img 1 /partuuid.txt)" "$(disk_id copy.img)"
    expect 0 bootshift verify -J copy.img
    assert_json '.verdict == "unchecked" and .verdict_reasons == ["system-unchecked"]'
    expect 0 on_board rollback -y --from card.img
    assert_equal "$(staged_order card.img)" ''
}

test_verify_fails_an_empty_boot_directory() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() { rm -r tree/root/boot/*; }
    make_distro armbian card.img
    expect 4 bootshift verify -J card.img
    assert_json '.verdict == "will-not-boot" and .verdict_reasons == ["missing-kernel"]'
}
