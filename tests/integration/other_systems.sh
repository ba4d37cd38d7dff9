# shellcheck shell=bash
# Systems that are built in unusual ways: they are copied right, or refused with a command that works.
. "$ROOT/tests/integration/lib/switch.sh"

# take_advice ARGUMENTS...: that is refused, and the command which the refusal names makes a copy, in copy.img.
take_advice() {
    local words before
    rm -f copy.img
    before=$(digest card.img)
    expect 3 bootshift "$@"
    read -ra words < <(tr '\n' ' ' <err | grep -oP "sudo bootshift \K[^']+") || fail "no command is named in: $(cat err)"
    expect 0 bootshift "${words[@]}" -y
    assert_equal "$(digest card.img)" "$before" "the source"
    assert_equal "$(partuuid copy.img "$ROOT_NUMBER")" "$(partuuid card.img "$ROOT_NUMBER")"
    assert_equal "$(read_file copy.img "$ROOT_NUMBER" /etc/fstab)" "$(read_file card.img "$ROOT_NUMBER" /etc/fstab)"
    assert_equal "$(boot_digest copy.img)" "$(boot_digest card.img)" "the boot files"
}

# odd_card COMMAND: a Pi's, after that command has changed its trees.
odd_card() {
    eval "tweak_tree() { $1; }"
    make_distro raspios_bullseye card.img
}

test_every_refusal_about_booting_names_a_command_that_copies() {
    local oddity
    for oddity in \
        'sed -i s/PARTUUID=[^-]*/PARTUUID=0badcafe/ tree/boot/cmdline.txt' \
        'sed -i 1s/PARTUUID=[^-]*/PARTUUID=0badcafe/ tree/root/etc/fstab' \
        'sed -i 2s/PARTUUID=[^-]*/PARTUUID=0badcafe/ tree/root/etc/fstab' \
        'printf "\xff\xferoot" >tree/boot/cmdline.txt' \
        'echo include config.txt >>tree/boot/config.txt' \
        'sed -i "s|rootwait|init=/nix/store/a/init|" tree/boot/cmdline.txt' \
        'touch tree/boot/cmdline.txt.sig'; do
        echo "with: $oddity"
        odd_card "$oddity"
        take_advice clone -y card.img copy.img
    done
}

test_the_backup_of_a_pair_made_by_hand_is_kept_up_to_date() {
    odd_card 'sed -i 1s/PARTUUID=[^-]*/PARTUUID=0badcafe/ tree/root/etc/fstab'
    take_advice clone -y --shrink card.img copy.img
    (($(stat -c %s copy.img) < $(stat -c %s card.img))) || fail "the advice has dropped --shrink"
    expect 0 bootshift backup -y --from card.img --keep-ids nightly.img
    mount_partition card.img 2 top
    echo today >top/news
    umount top
    expect 0 bootshift backup -y --from card.img nightly.img
    expect 0 bootshift clone -y --update card.img copy.img
    assert_equal "$(read_file nightly.img 2 /news) $(read_file copy.img 2 /news)" 'today today'
}

test_a_btrfs_root_is_copied_with_its_ids() {
    other_root_card btrfs mkfs.btrfs -q
    cp -a tree/root/. top
    sed -i 's/noatime/subvolid=256/' top/etc/fstab
    umount top
    expect 3 bootshift clone -y card.img drive.img
    assert_said 'sudo bootshift clone --keep-ids card.img drive.img'
    truncate -s 100M small.img
    refused 'Without --keep-ids only the data' small.img clone -y --keep-ids card.img small.img
    expect 0 bootshift clone -y --keep-ids card.img drive.img
    assert_equal "$(fs_tag drive.img 2 UUID)" "$(fs_tag card.img 2 UUID)"
    assert_clean drive.img 2
}

# As Rockchip's SDK makes it: the kernel and its device tree lie in a partition without a filesystem.
test_a_root_that_is_named_outside_any_file_keeps_its_ids() {
    export BOOT_NUMBER=2 ROOT_NUMBER=2
    make_disk card.img 64M <<<$'label: gpt\nstart=2048, size=4M, name=boot\nname=rootfs, uuid=614e0000-0000-4b53-8000-1d28000054a9'
    sample_system built-in
    tree_put root /etc/fstab '/dev/root / ext4 rw 0 1'
    tree_put root /boot/README ''
    make_ext4 card.img 2 tree/root
    expect 0 bootshift clone -n card.img copy.img
    printf '\xd0\x0d\xfe\xed\0\0chosen\0\0rw root=PARTUUID=614e0000-0000 rootwait\0' >board.dtb
    # Across the border of two reads, and then where U-Boot saves its settings.
    dd if=board.dtb of=card.img oflag=seek_bytes seek=$(((2 << 20) - 30)) conv=notrunc status=none
    take_advice clone -y card.img copy.img
    dd if=/dev/zero of=card.img bs=1M seek=1 count=2 conv=notrunc status=none
    printf 'bootargs=root=PARTUUID=614e0000-0000\0' | dd of=card.img bs=512 seek=1024 conv=notrunc status=none
    take_advice clone -y card.img copy.img
}

# As motionEyeOS does it.
test_a_script_that_needs_the_roots_device_name() {
    # shellcheck disable=SC2016,SC2317 # called by make_distro, and for the system's shell
    tweak_tree() {
        rm -r tree/root/usr/lib/systemd
        tree_put root /usr/sbin/init ''
        tree_put root /etc/fstab '# see fstab.disk'
        tree_put root /etc/init.d/S00disk '#!/bin/sh' 'disk=$(grep -oE "root=[/a-z0-9]+" /proc/cmdline)'
        sed -i 's|root=[^ ]*|root=/dev/mmcblk0p2|' tree/boot/cmdline.txt
    }
    make_distro raspios_bullseye card.img
    take_advice clone -y card.img copy.img
    remove_from card.img 2 etc/init.d/S00disk
    expect 0 bootshift clone -Jy card.img other.img
    assert_json '.verdict == "unchecked"'
}

test_a_new_filesystem_has_the_sources_settings() {
    local device field
    make_pi_card card.img
    device=$(attach card.img)
    tune2fs -o journal_data_writeback,nobarrier -e remount-ro -c 25 -i 2w -u 1000 -g 100 \
        -E mount_opts=commit=600,stride=8,stripe_width=32,hash_alg=tea "${device}p2" >/dev/null
    truncate -s 160M small.img
    expect 0 bootshift clone -y "$device" small.img
    assert_said 'file by file'
    for field in 'Default mount options' 'Mount options' 'Errors behavior' 'Maximum mount count' 'Check interval' \
        'Reserved blocks uid' 'Reserved blocks gid' 'RAID stride' 'RAID stripe width' 'Default directory hash'; do
        assert_contains "$(ext_field small.img 2 "$field")|" "$(ext_field "$device" 2 "$field")|"
    done
    mount_partition small.img 2 top
    mount -o remount,data=writeback top
    umount top
    tune2fs -o ^journal_data_writeback "${device}p2" >/dev/null
    expect 0 bootshift clone -y --update "$device" small.img
    assert_equal "$(ext_field small.img 2 'Default mount options')" "$(ext_field "$device" 2 'Default mount options')"
    assert_lacks "$(ext_field small.img 2 'Default mount options')" writeback
}

test_a_card_without_a_disk_id_is_named_by_what_blkid_reports() {
    local name
    make_board rockpi4
    make_distro armbian card.img
    sfdisk -q --disk-id card.img 0x0
    attach_pair
    expect 0 on_board migrate -y --no-bench --mode root-only --from "$card" "$drive"
    name=$(read_file "$drive" 1 /etc/fstab | awk '$2 == "/media/mmcboot" { print $1 }')
    assert_equal "$name" "UUID=$(fs_tag "$card" 1 UUID)"
    read_file "$card" 1 "/boot/uInitrd-$DISTRO_KERNEL" | grep -ax "bootshift_card=$name"

    # shellcheck disable=SC2317 # called by make_distro
    tweak_tree() { sed -i 's|^LABEL=boot|/dev/mmcblk0p1|' tree/root/etc/fstab; }
    make_board odroid-xu4
    make_distro hardkernel second.img
    sfdisk -q --disk-id second.img 0x0
    truncate -s 160M other.img
    expect 0 on_board migrate -y --no-bench --from second.img other.img
    assert_contains "$(read_file other.img 2 /etc/fstab)" "UUID=$(fs_tag second.img 1 UUID) /media/boot"
}

# three_partition_card LINE...: a Pi's, with those lines in its fstab and an empty third partition.
three_partition_card() {
    make_disk card.img 200M <<<$'label: dos\nlabel-id: 0x5e3da3da\nstart=8192, size=34M, type=c\nstart=38M, size=120M\nstart=160M'
    pi_trees 5e3da3da
    printf '%s\n' "$@" >>tree/root/etc/fstab
}

test_a_second_board_is_told_of_fixed_addresses_and_gets_its_identity_in_an_overlay() {
    local file files=(netplan/a.yaml NetworkManager/system-connections/a systemd/network/a.link network/interfaces)
    three_partition_card
    tree_put root /etc/netplan/a.yaml '      macaddress: "02:00:00:aa:bb:cc"'
    tree_put root /etc/NetworkManager/system-connections/a cloned-mac-address=02:00:00:AA:BB:CC
    tree_put root /etc/NetworkManager/system-connections/b cloned-mac-address=random seen-bssids=02:00:00:AA:BB:CC
    tree_put root /etc/systemd/network/a.link MACAddress=02:00:00:aa:bb:cc
    tree_put root /etc/network/interfaces '    hwaddress ether 02:00:00:aa:bb:cc'
    tree_put root /etc/hosts '127.0.0.1 localhost' '127.0.1.1 factory'
    tree_put root /etc/hostname factory
    tree_put upper /root/etc/hostname mine
    tree_put upper /root/etc/machine-id 0123456789abcdef0123456789abcdef
    tree_put upper /root/etc/fstab 'PARTUUID=5e3da3da-01 /boot/firmware vfat defaults 0 2'
    mkdir -p tree/upper/{work,root/etc/ssh}
    ssh-keygen -q -t ed25519 -N '' -f tree/upper/root/etc/ssh/ssh_host_ed25519_key
    pi_format card.img
    make_ext4 card.img 3 tree/upper
    truncate -s 256M copy.img

    expect 0 bootshift clone -Jy --hostname shed card.img copy.img
    assert_equal "$(result '[.notes[] | select(.code == "stays-shared")] | length')" 4
    for file in "${files[@]}"; do
        assert_said "a MAC address in common, from /etc/$file."
    done
    assert_equal "$(read_file copy.img 3 /root/etc/hostname)" shed
    assert_equal "$(partition_size copy.img 2)" "$(partition_size card.img 2)" "the size of a root that is never written"
    (($(partition_size copy.img 3) > $(partition_size card.img 3))) || fail "the overlay has not grown"
    for file in machine-id ssh/ssh_host_ed25519_key{,.pub}; do
        assert_differ "$(read_file copy.img 3 "/root/etc/$file")" "$(read_file card.img 3 "/root/etc/$file")" "$file"
    done
    assert_no_file copy.img 3 /root/etc/hosts
    assert_contains "$(read_file copy.img 2 /etc/hosts)" '127.0.1.1 shed'
    assert_contains "$(read_file copy.img 3 /root/etc/fstab)" "PARTUUID=$(partuuid copy.img 1) "
}

test_a_filesystem_whose_uuid_stays_is_mounted_by_its_partuuid() {
    three_partition_card 'UUID=1234-ABCD /srv exfat defaults 0 0'
    pi_format card.img
    truncate -s 40M data.img
    mkfs.exfat data.img >/dev/null
    tune.exfat -I 0x1234abcd data.img >/dev/null
    dd if=data.img of=card.img bs=1M seek=160 conv=notrunc,sparse status=none
    assert_equal "$(fs_tag card.img 3 UUID)" 1234-ABCD
    expect 0 bootshift clone -Jy card.img copy.img
    assert_json '.verdict == "should-boot" and any(.notes[]; .remedy // "" | endswith("PARTUUID=5e3da3da-03."))'
    assert_contains "$(read_file copy.img 2 /etc/fstab)" "PARTUUID=$(partuuid copy.img 3) /srv exfat"
}

# shellcheck disable=SC2016,SC2317 # called by make_distro; the variables are U-Boot's
test_an_initramfs_that_the_environment_names_gets_the_trial() {
    tweak_tree() {
        rm tree/boot/boot.ini tree/root/usr/share/bootini/boot.ini
        mv tree/boot/uInitrd tree/boot/start.img
        tree_put boot /uEnv.txt LINUX=/zImage INITRD=/start.img "APPEND=root=UUID=$DISTRO_UUID rw"
        printf '%s\n' 'fatload mmc 0 ${env_addr} uEnv.txt; env import -t ${env_addr} ${filesize}; setenv bootargs ${APPEND}' \
            'fatload mmc 0 ${kernel_addr} ${LINUX}; fatload mmc 0 ${initrd_addr} ${INITRD}' >script
        mkimage -C none -A arm -T script -d script tree/boot/s905_autoscript >/dev/null
        BOOT_FILE=/uEnv.txt
    }
    set_up odroid-xu4 hardkernel
    migrate
    assert_json '.switch.trial == "initramfs"'
    assert_names_root "$(loader_root "$card")" "$drive"
    read_file "$card" 1 /start.img | grep -ac bootshift_choose_root
}

# shellcheck disable=SC2317 # called by make_distro
test_postmarketos_is_pointed_at_the_drive() {
    tweak_tree() { tree_put boot /cmdline.txt "quiet pmos_root_uuid=$DISTRO_UUID pmos_rootfsopts=defaults"; }
    set_up rpi4 raspios_bookworm
    expect 0 on_board migrate -y --no-bench --mode root-only --from "$card" "$drive"
    assert_equal "$(read_file "$card" 1 /cmdline.txt)" "quiet pmos_root_uuid=$(fs_tag "$drive" 2 UUID) pmos_rootfsopts=defaults"
    expect 0 on_board rollback -y --from "$card"
    assert_card_restored
}

test_an_overlay_in_memory_is_copied_but_not_migrated() {
    odd_card 'sed -i "s/^/overlayroot=tmpfs /" tree/boot/cmdline.txt'
    expect 0 bootshift clone -y card.img copy.img
    assert_contains "$(read_file copy.img 1 /cmdline.txt)" "overlayroot=tmpfs console=tty1 root=PARTUUID=$(partuuid copy.img 2)"
    make_board rpi4
    expect 3 on_board migrate -n --from card.img other.img
    assert_said disable_overlayfs
}

test_an_image_of_a_running_system_is_shrunk_and_stays_as_it_is() {
    local before
    make_pi_card card.img
    mount_partition card.img 2 top
    head -c 1M /dev/urandom | tee expected | dd of=top/late conv=fsync status=none
    cp --sparse=always card.img taken.img
    assert_contains "$(ext_field taken.img 2 'Filesystem features')" needs_recovery
    before=$(digest taken.img)
    expect 0 bootshift clone -y --shrink taken.img small.img
    assert_pi_copy taken.img small.img
    read_file small.img 2 /late | cmp - expected
    expect 0 bootshift clone -y --update taken.img small.img
    assert_equal "$(digest taken.img)" "$before" "the source"
}

test_an_image_that_ends_inside_its_last_partition() {
    local label
    for label in dos gpt; do
        rm -rf ./*.img tree
        make_disk card.img 200M <<<"label: $label"$'\nstart=8192, size=34M\nstart=38M'
        pi_trees none
        sed -i "s/none-01/$(partuuid card.img 1)/; s/none-02/$(partuuid card.img 2)/" tree/boot/cmdline.txt tree/root/etc/fstab
        make_fat card.img 1 tree/boot
        mke2fs -qF -t ext4 -d tree/root -E offset=$((38 << 20)) card.img 40M >/dev/null
        head -c 78M card.img >short.img
        expect 0 bootshift clone -y short.img copy.img
        assert_pi_copy card.img copy.img
        assert_fills_partition copy.img 2
        cmp short.img <(head -c 78M card.img)
        refused 'same disk' short.img clone -y short.img short.img
        truncate -s 77M short.img
        refused 'cut short' short.img clone -y short.img other.img
        assert_said 'sudo bootshift clone --rescue short.img other.img'
        expect 4 bootshift clone -y --rescue short.img other.img
        read_file other.img 2 /home/pi/photos.bin | cmp - tree/root/home/pi/photos.bin
    done
}
