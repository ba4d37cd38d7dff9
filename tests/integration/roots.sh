# shellcheck shell=bash
# Roots that would not start, and unusual ones that would.
. "$ROOT/tests/integration/lib/switch.sh"

# mark_as_squashfs DISK NUMBER: the superblock's magic and version 4, which is all that blkid reads.
mark_as_squashfs() {
    printf 'hsqs%024d\4\0\0\0' 0 | dd of="$1" seek="$(partition_start "$1" "$2")" oflag=seek_bytes conv=notrunc status=none
}

assert_no_system_found() {
    expect 4 bootshift verify -J card.img
    assert_json '(.bootable or .has_system | not) and any(.notes[]; .code == "no-system")'
    assert_said "$1"
    rm -f copy.img
    expect 3 on_board migrate -y --no-bench --from card.img copy.img
    [ ! -e copy.img ] || fail "the refused migration made its target"
    expect 0 bootshift clone -y card.img copy.img
    assert_said "$1"
    assert_lacks "$(cat out err)" 'should boot'
    assert_names_root "$(loader_root copy.img)" copy.img
}

test_a_squashfs_root_is_cloned_and_not_migrated() {
    make_board rpi4
    make_distro raspios_bookworm card.img
    destroy_superblock card.img 2
    mark_as_squashfs card.img 2
    expect 3 on_board migrate -y --no-bench --from card.img copy.img
    assert_said squashfs
    expect 0 bootshift clone -y card.img copy.img
    assert_names_root "$(loader_root copy.img)" copy.img
}

# A PARTUUID still matches when the partition's contents are gone.
test_a_named_root_that_would_not_start() {
    make_board rpi4
    make_distro raspios_bookworm card.img
    remove_from card.img 2 usr
    expect 4 bootshift verify -J card.img
    assert_json 'any(.notes[]; .code == "missing-init")'
    expect 3 on_board migrate -y --no-bench --from card.img copy.img
    assert_said '--allow missing-init'
    expect 0 on_board migrate -n --no-bench --allow missing-init --from card.img copy.img
    remove_from card.img 2 etc
    assert_no_system_found 'holds no system'
    destroy_superblock card.img 2
    assert_no_system_found 'holds no filesystem'
}

test_an_inits_settings_show_that_there_was_one() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() {
        rm -r tree/root/{usr,lib,sbin}
        install -D /dev/null tree/root/etc/systemd/system.conf
    }
    make_distro raspios_bullseye card.img
    expect 4 bootshift verify -J card.img
    assert_json 'any(.notes[]; .code == "missing-init")'
}

test_rollback_refuses_a_card_whose_own_root_would_not_start() {
    set_up rpi3 raspios_bookworm
    migrate
    first_boot_with "$card" /boot/firmware 0
    start_from "$drive"
    remove_from "$card" 2 usr
    expect 3 on_board rollback -y
    assert_said '--allow missing-init'
    expect 0 on_board rollback -n --allow missing-init
    remove_from "$card" 2 etc var
    expect 3 on_board rollback -y --allow missing-init
    assert_said 'holds no system'
    destroy_superblock "$card" 2
    expect 3 on_board rollback -y --allow missing-init
    assert_said 'holds no filesystem'
    expect 3 on_board rollback -y --from "$card"
    assert_said fsck
    assert_names_root "$(loader_root "$card")" "$drive"
}

test_a_card_without_an_fstab_is_found_again_for_rollback() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() { rm tree/root/etc/fstab; }
    set_up rockpi4 armbian add_nvme_drive
    add_spi_flash 'mmc1 mmc0 nvme'
    migrate
    assert_names_root "$(loader_root "$card")" "$drive"
    expect 0 on_board rollback -y --from "$card"
    assert_card_restored
}

test_rollback_sees_damage_that_only_the_cards_journal_holds() {
    set_up rpi3 raspios_bookworm
    migrate
    remember_root "$card"
    remove_from "$card" 2 usr
    cut_power "$card"
    expect 3 on_board rollback -y --from "$card"
    assert_said '--allow missing-init'
    assert_names_root "$(loader_root "$card")" "$drive"
}

test_an_init_that_the_loader_names_counts() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() {
        rm -r tree/root/{etc,usr}
        install -D /dev/null tree/root/app/start
        sed -i 's|$| init=/app/start|' tree/boot/cmdline.txt
    }
    make_distro raspios_bullseye card.img
    expect 0 bootshift clone -y card.img copy.img
    assert_names_root "$(loader_root copy.img)" copy.img
    expect 0 bootshift verify copy.img
}

# three_partitions ROOT_NUMBER: a Pi 3's card, whose root and spare partition are still to be made.
three_partitions() {
    make_board rpi3
    distro_raspios_bullseye card.img
    ROOT_NUMBER=$1
    make_disk card.img 240M <<<$'label: dos\nlabel-id: 0x11223344\n4M,34M,c\n38M,50M\n88M,+'
    sed -i "s/PARTUUID=[0-9a-f]*-/PARTUUID=11223344-/; s/-02/-0$1/" tree/boot/cmdline.txt tree/root/etc/fstab
    make_fat card.img 1 tree/boot
}

# Once the loader names the drive, it no longer tells which of the card's partitions is the root.
test_a_backup_of_etc_is_not_taken_for_the_root() {
    three_partitions 3
    mkdir -p tree/data/etc/bootshift
    cp tree/root/etc/fstab tree/data/etc
    make_ext4 card.img 2 tree/data
    make_ext4 card.img 3 tree/root
    attach_pair
    migrate
    assert_names_root "$(loader_root "$card")" "$drive"
    expect 0 on_board verify "$card"
    mount_partition "$card" 2 data
    read_file "$card" 3 /etc/bootshift/moved-to >data/etc/bootshift/moved-to
    umount data
    expect 0 on_board rollback -y --from "$card"
    assert_names_root "$(loader_root "$card")" "$card"
}

test_a_usr_that_cannot_be_opened() {
    three_partitions 2
    rm -r tree/root/usr/*
    echo 'PARTUUID=11223344-03 /usr squashfs ro 0 0' >>tree/root/etc/fstab
    make_ext4 card.img 2 tree/root
    mark_as_squashfs card.img 3
    expect 0 bootshift verify card.img
    expect 3 on_board migrate -y --no-bench --from card.img copy.img
    assert_said 'is on squashfs'
    [ ! -e copy.img ] || fail "the refused migration made its target"
}

test_a_container_on_a_data_partition_is_not_taken_for_the_root() {
    three_partitions 2
    rm tree/root/etc/fstab
    make_ext4 card.img 2 tree/root
    attach_pair
    mkfs.btrfs -q "${card}p3" >/dev/null
    mount_at "${card}p3" data
    install -D /dev/null data/box/etc/os-release
    umount data
    expect 0 on_board verify "$card"
}

test_a_card_that_starts_another_disks_root_keeps_naming_it() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() {
        sed -i 's|root=[^ ]*|root=/dev/sda2|' tree/boot/cmdline.txt
        rm -r tree/root/*
    }
    make_distro raspios_bullseye card.img
    expect 0 bootshift clone -y card.img copy.img
    assert_contains "$(read_file copy.img 1 /cmdline.txt)" root=/dev/sda2
}

test_a_copy_of_etc_does_not_outrank_the_root_that_the_loader_names() {
    three_partitions 2
    mkdir tree/data
    cp -a tree/root/etc tree/data
    make_ext4 card.img 3 tree/data
    rm tree/root/etc/fstab
    make_ext4 card.img 2 tree/root
    expect 0 bootshift verify card.img
    destroy_superblock card.img 2
    expect 4 bootshift verify card.img
    assert_said 'partition 2, holds no filesystem'
}

test_a_second_system_does_not_outrank_a_root_without_an_fstab() {
    three_partitions 2
    make_ext4 card.img 3 tree/root
    rm tree/root/etc/fstab
    make_ext4 card.img 2 tree/root
    expect 0 bootshift verify card.img
}

test_a_second_system_does_not_stand_in_for_the_root_at_rollback() {
    three_partitions 2
    make_ext4 card.img 2 tree/root
    make_ext4 card.img 3 tree/root
    attach_pair
    migrate
    first_boot_with "$card" /boot 0
    start_from "$drive"
    destroy_superblock "$card" 2
    expect 3 on_board rollback -y
    assert_said 'holds no filesystem'
    assert_names_root "$(loader_root "$card")" "$drive"
}

test_the_environment_chooses_between_two_systems() {
    make_board rockpi4
    distro_armbian card.img
    make_disk card.img 200M <<<$'label: dos\nlabel-id: 0x11223344\n16M,60M\n76M,+'
    make_ext4 card.img 2 tree/root -U "$DISTRO_UUID"
    local old_uuid=aaaaaaaa-${DISTRO_UUID#*-}
    sed -i "s/$DISTRO_UUID/$old_uuid/" tree/root/etc/fstab
    make_ext4 card.img 1 tree/root -U "$old_uuid"
    expect 0 bootshift verify card.img
    expect 0 bootshift clone -y card.img copy.img
    assert_contains "$(read_file copy.img 1 /boot/armbianEnv.txt)" "rootdev=UUID=$(fs_tag copy.img 2 UUID)"
}

# two_slots: a system on partition 3 and one on 4, each with a boot partition of its own.
two_slots() {
    local slot
    distro_raspios_bullseye card.img
    make_disk card.img 200M <<<$'label: dos\nlabel-id: 0x11223344\n4M,34M,c\n38M,34M,c\n72M,50M\n122M,50M'
    for slot in 1 2; do
        tree_put boot /cmdline.txt "root=PARTUUID=11223344-0$((slot + 2)) rootwait"
        tree_put boot /autoboot.txt '[all]' boot_partition=2 '[tryboot]' boot_partition=1
        tree_put root /etc/fstab "PARTUUID=11223344-0$slot /boot vfat defaults 0 2"
        make_fat card.img $slot tree/boot
        make_ext4 card.img $((slot + 2)) tree/root
    done
    truncate -s 300M copy.img
}

test_autoboot_selects_the_slot() {
    two_slots
    expect 0 bootshift clone -y card.img copy.img
    assert_equal "$(partition_size copy.img 3)" "$(partition_size card.img 3)" "the idle slot's size"
    assert_differ "$(partition_size copy.img 4)" "$(partition_size card.img 4)"
    assert_contains "$(read_file copy.img 1 /cmdline.txt)" "$(partuuid copy.img 3)"
    assert_contains "$(read_file copy.img 2 /cmdline.txt)" "$(partuuid copy.img 4)"
}

test_two_systems_that_no_loader_names_need_root() {
    local slot
    two_slots
    for slot in 1 2; do mdel -i "card.img@@$(partition_start card.img $slot)" ::cmdline.txt ::autoboot.txt; done
    expect 3 bootshift clone -y card.img copy.img
    assert_said 'partitions 3, 4'
    assert_said '--root N'
    expect 3 bootshift clone -y --root 9 card.img copy.img
    expect 0 bootshift clone -y --root 3 card.img copy.img
    assert_differ "$(partition_size copy.img 3)" "$(partition_size card.img 3)"
}
