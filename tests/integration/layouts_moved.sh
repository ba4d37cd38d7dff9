# shellcheck shell=bash disable=SC2317 # make_distro calls tweak_tree
# A move to another layout, through the catch-up and back.
. "$ROOT/tests/integration/lib/layouts.sh"
. "$ROOT/tests/integration/lib/waiting.sh"

OWN_FILES=(--exclude='/**bootshift*' --omit-dir-times)

# roomy_pair BOARD [ADD_DRIVE]: for a card.img that the test has made.
roomy_pair() {
    make_board "$1"
    card=$(attach card.img) drive=$(blank drive 800M)
    add_card "$card"
    "${2:-add_usb_drive}" "$drive"
    sys_put proc/sys/kernel/random/boot_id first
}

# run_from_drive: start_from, for a root of any kind.
run_from_drive() {
    start_from "$card"
    : >sysroot/proc/self/mountinfo
    board_mounts "$drive" "$ROOT_NUMBER" / "$(fs_tag "$drive" "$ROOT_NUMBER" TYPE)"
    [ "$(fs_tag "$drive" "$ROOT_NUMBER" TYPE)" != btrfs ] || sed -i 's| / / | /@ / |' sysroot/proc/self/mountinfo
    sys_put var/lib/bootshift/migration.json "$(in_system_of "$drive" cat var/lib/bootshift/migration.json)"
}

# there_and_back [migrate options]
there_and_back() {
    mount_card
    migrate_running "$@"
    work
    mkdir -p root/home/pi
    echo late | tee root/home/pi/late root/etc/late
    shut_down 0
    assert_json '.catch_up | .switched and .followed and .changed_on_target == []'
    umount root
    assert_same_system "$card" "$drive" "${OWN_FILES[@]}" --exclude=/boot --exclude=/media --exclude=/etc/kernel --exclude='/etc/initramfs*' --exclude=/etc/default --exclude=/etc/systemd
    expect 0 on_board verify "$drive"
    run_from_drive
    expect 0 on_board verify --first-boot

    in_system_of "$drive" sh -c 'echo since | tee srv/since home/pi/since etc/since; rm srv/readings'
    power_down
    expect 0 on_board rollback -y --with-data --from "$card"
    assert_equal "$(in_system_of "$card" cat srv/since home/pi/since etc/since | xargs)" 'since since since'
    assert_no_file "$card" "$ROOT_NUMBER" /srv/readings
    assert_lacks "$(fstab_of "$card") $(read_file "$card" "$BOOT_NUMBER" "$BOOT_FILE")" btrfs
    assert_lacks "$(fstab_of "$card") $(read_file "$card" "$BOOT_NUMBER" "$BOOT_FILE")" subvol
    assert_boots_alone "$card"
}

test_a_move_to_btrfs_with_a_data_partition_and_back() {
    tweak_tree() { equip_for_btrfs && mkdir tree/root/{home,srv}; }
    make_distro raspios_bookworm card.img
    roomy_pair rpi4
    there_and_back --fs btrfs --data /srv --root-size 300M
    assert_equal "$(fs_tag "$drive" 2 TYPE) $(fs_tag "$drive" 3 TYPE)" 'btrfs btrfs'
    assert_lacks "$(fstab_of "$card")" /srv
}

test_the_way_back_loses_nothing_to_a_data_partition_that_has_failed() {
    tweak_tree() { mkdir tree/root/srv && echo old >tree/root/srv/old; }
    make_distro raspios_bookworm card.img
    roomy_pair rpi4
    expect 0 on_board migrate -y --no-bench --from "$card" "$drive" --data /srv --root-size 150M
    arrive_on "$drive"
    mount_at "${drive}p2" bare
    echo written >bare/srv/beneath
    umount bare
    mke2fs -qF -t ext4 "${drive}p3"
    flush_disks
    power_down
    expect 3 on_board rollback -y --with-data --from "$card"
    assert_said /srv/old
    wipefs -qa "${drive}p3"
    flush_disks
    expect 3 on_board rollback -y --with-data --from "$card"
    assert_said /srv/beneath
    uncover_as_advised "$drive"
    flush_disks
    expect 0 on_board rollback -Jy --with-data --from "$card"
    assert_json 'any(.notes[]; .code == "partition-left")'
    assert_equal "$(read_file "$card" 2 /srv/old) $(read_file "$card" 2 /srv.found/beneath)" 'old written'
    assert_boots_alone "$card"
}

test_the_cards_loader_starts_a_root_on_btrfs() {
    tweak_tree() { equip_for_btrfs && mkdir tree/root/home; }
    make_distro armbian card.img
    roomy_pair rockpi4 add_nvme_drive
    there_and_back --fs btrfs
    assert_equal "$(fs_tag "$drive" 1 TYPE)" btrfs
    assert_contains "$(fstab_of "$drive")" ' /media/mmcboot ext4 defaults,noatime 0 2'
}

test_the_blocks_of_a_partition_without_a_signature_are_followed_there_and_back() {
    BOOT_NUMBER=1 ROOT_NUMBER=2 BOOT_FILE=/cmdline.txt
    three_partitions card.img 180M
    pi_format card.img
    head -c 4M /dev/urandom >written
    put_bytes card.img 3 written
    roomy_pair rpi4
    mount_card
    migrate_running
    put_bytes "$card" 3 written $((9 << 20))
    shut_down 0
    assert_equal "$(partition_digest "$drive" 3)" "$(partition_digest "$card" 3)"
    umount root
    arrive_on "$drive"
    put_bytes "$drive" 3 written $((15 << 20))
    power_down
    expect 0 on_board rollback -y --with-data --from "$card"
    assert_equal "$(partition_digest "$card" 3)" "$(partition_digest "$drive" 3)"
    put_bytes "$drive" 3 written $((1 << 20))
    expect 3 on_board wipe -y "$drive"
    assert_said 'partition 3'
}

test_the_way_back_leaves_the_card_its_loader() {
    BOOT_NUMBER=1 ROOT_NUMBER=2 BOOT_FILE=/cmdline.txt
    make_disk card.img 180M <<<$'label: dos\nlabel-id: 0x5e3da3da\nstart=8192, size=34M, type=c\nstart=77824, type=83\nstart=64, size=2M, type=da'
    pi_trees 5e3da3da
    pi_format card.img
    head -c 1M /dev/urandom >loader
    put_bytes card.img 3 loader
    local own
    own=$(partition_digest card.img 3)
    roomy_pair rpi4
    expect 0 on_board migrate -y --no-bench --from "$card" "$drive"
    assert_equal "$(partition_digest "$drive" 3)" "$own"
    arrive_on "$drive"
    put_bytes "$drive" 3 loader 4096
    power_down
    expect 0 on_board rollback -y --with-data --allow in-place --from "$card"
    assert_equal "$(partition_digest "$card" 3)" "$own"
    expect 0 on_board wipe -y "$drive"
}

test_a_skipped_partition_stays_on_the_card_through_a_move() {
    BOOT_NUMBER=1 ROOT_NUMBER=2 BOOT_FILE=/cmdline.txt
    make_data_disk card.img
    roomy_pair rpi4
    mount_card
    expect 0 on_board migrate -n --skip 3 "$drive" --from "$card"
    assert_said 'must stay in for its data'
    migrate_running --skip 3
    echo '# later' >>root/etc/fstab
    shut_down 0
    assert_json 'all(.notes[]; .code != "partition-left")'
    umount root
    assert_contains "$(fstab_of "$drive")" $'PARTUUID=5e3da3da-03 /srv ext4 defaults,nofail 0 2\n# later'
    arrive_on "$drive"
    assert_said 'must stay in for its data'
    expect 0 on_board status
    assert_lacks "$(tr '\n' ' ' <out | tr -s ' ')" 'may come out'
    power_down
    expect 0 on_board rollback -y --with-data --from "$card"
    read_file "$card" 3 /film | cmp - tree/data/film
    assert_contains "$(fstab_of "$card")" 'PARTUUID=5e3da3da-03 /srv'
}
