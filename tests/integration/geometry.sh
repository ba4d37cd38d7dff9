# shellcheck shell=bash
# Targets of another size or sector size, and layouts beyond boot and root.

# gpt_pi_card IMAGE
gpt_pi_card() {
    make_disk "$1" 256M <<<$'label: gpt\nstart=8192, size=64M, type=U\nstart=139264'
    pi_trees 5e3da3da
    sed -i "s/5e3da3da-01/$(partuuid "$1" 1)/; s/5e3da3da-02/$(partuuid "$1" 2)/" tree/boot/cmdline.txt tree/root/etc/fstab
    pi_format "$1"
}

test_smaller_target_keeps_every_attribute() {
    gpt_pi_card card.img
    mount_partition card.img 2 root
    add_awkward_files root
    umount root
    local size
    for size in $((256 * 1048576 - 22000000 / 512 * 512)) 128M; do
        make_used_image drive.img "$size"
        expect 0 bootshift clone -yJ card.img drive.img
        assert_json '[.plan.partitions[].method] == ["blocks", "files"] and .verified'
        assert_pi_copy card.img drive.img
        assert_contains "$(sgdisk -v drive.img)" 'No problems found'
        assert_same_files card.img drive.img 2
        assert_equal "$(ext_field drive.img 2 'Filesystem features')" "$(ext_field card.img 2 'Filesystem features')"
    done
    mount_partition drive.img 2 copy ro
    [ "$(du -k copy/awkward/sparse | cut -f1)" -lt 64 ] || fail "the sparse file was filled in"
}

test_smaller_target_under_a_writer_with_a_swap_file() {
    make_pi_card card.img 600M
    mount_partition card.img 2 root
    dd if=/dev/zero of=root/var/swap bs=1M count=16 status=none
    chmod 600 root/var/swap
    mkswap -q root/var/swap
    swapon root/var/swap
    defer swapoff "$WORK/root/var/swap"
    start_writer root/var/lib/busy 0
    truncate -s 300M drive.img
    expect 0 bootshift clone -yJ card.img drive.img
    stop_writer
    assert_json '.consistency == "files" and .freeze_ms > 0'
    assert_pi_copy card.img drive.img
    mount_partition drive.img 2 copy
    assert_one_instant copy/var/lib/busy
    swapon copy/var/swap
    swapoff copy/var/swap
}

test_four_terabytes_get_a_gpt() {
    make_pi_card card.img
    truncate -s 4000787030016 drive.img
    expect 0 bootshift clone -y card.img drive.img
    assert_equal "$(blkid -p -o value -s PTTYPE drive.img)" gpt
    assert_contains "$(sgdisk -v drive.img)" 'No problems found'
    assert_pi_copy card.img drive.img
    [ "$(partition_size drive.img 2)" -gt 4000000000000 ]
    assert_fills_partition drive.img 2
}

test_gpt_is_not_forced_on_a_loader_or_a_board() {
    make_pi_card card.img
    truncate -s 3T drive.img
    expect 3 bootshift clone -n --board rpi3-plus card.img drive.img
    assert_said 'cannot boot from one'
    echo eGON.BT0 | dd of=card.img bs=1k seek=8 conv=notrunc status=none
    expect 0 bootshift clone -nJ card.img drive.img
    assert_json '.plan.table == "mbr" and any(.notes[]; .code == "mbr-limit")'
}

test_large_sectors_and_back() {
    pi_table card.img
    pi_trees 5e3da3da
    echo odd >'tree/boot/overlays/Ünïcode [1] long name.dtbo'
    LC_ALL=C.UTF-8 pi_format card.img
    truncate -s 400M drive.img back.img
    local drive
    drive=$(attach drive.img -b 4096)
    expect 0 bootshift clone -yJ card.img "$drive"
    assert_json '[.plan.partitions[].method] == ["files", "blocks"]'
    assert_pi_copy card.img "$drive"
    assert_contains "$(fsck.fat -nv "${drive}p1")" '4096 bytes per logical sector'
    assert_same_files card.img "$drive" 1
    assert_same_files card.img "$drive" 2

    expect 0 bootshift clone -y "$drive" back.img
    assert_pi_copy "$drive" back.img
    assert_contains "$(minfo -i "back.img@@$(partition_start back.img 1)")" 'sector size: 512'
    assert_same_files card.img back.img 1
    assert_same_files card.img back.img 2
}

test_partitions_after_root_move_to_the_end() {
    make_disk card.img 300M <<<$'label-id: 0x5e3da3da\nstart=8192, size=64M, type=c\nstart=139264, size=150M\nstart=446464, size=16M, type=82\nstart=479232'
    pi_trees 5e3da3da
    mkdir data
    add_awkward_files data
    rm data/awkward/sparse
    make_ext4 card.img 4 data -U 11111111-1111-4111-8111-111111111111
    truncate -s 16M swap
    mkswap -q -U 22222222-2222-4222-8222-222222222222 swap 2>/dev/null
    dd if=swap of=card.img bs=512 seek=446464 conv=notrunc status=none
    printf '%s\n' 'UUID=11111111-1111-4111-8111-111111111111 /srv ext4 defaults 0 2' \
        'UUID=22222222-2222-4222-8222-222222222222 none swap sw 0 0' >>tree/root/etc/fstab
    pi_format card.img
    truncate -s 1G drive.img
    expect 0 bootshift clone -y card.img drive.img
    assert_pi_copy card.img drive.img
    assert_fills_partition drive.img 2
    assert_equal $(($(partition_start drive.img 4) + $(partition_size drive.img 4))) $((1 << 30)) "the last partition's end"
    assert_same_files card.img drive.img 4
    assert_equal "$(fs_tag drive.img 3 TYPE)" swap
    assert_contains "$(read_file drive.img 2 /etc/fstab)" "UUID=$(fs_tag drive.img 3 UUID) none"
    assert_contains "$(read_file drive.img 2 /etc/fstab)" "UUID=$(fs_tag drive.img 4 UUID) /srv"
}

test_logical_partitions_keep_their_numbers() {
    make_disk card.img 300M <<'EOF'
label-id: 0x5e3da3da
start=8192, size=8M, type=e
start=24576, type=5
start=32768, size=4M
start=49152, size=64M, type=c
start=188416
EOF
    head -c 4M /dev/urandom | dd of=card.img bs=512 seek=32768 conv=notrunc status=none
    pi_trees 5e3da3da 6 7
    pi_format card.img 6 7
    truncate -s 1G drive.img
    expect 0 bootshift clone -y card.img drive.img
    assert_pi_copy card.img drive.img 6 7
    assert_fills_partition drive.img 7
    [ "$(partition_size drive.img 7)" -gt $((900 << 20)) ]
    cmp -i 16M -n 4M card.img drive.img
}

test_hybrid_mbr_follows_the_gpt() {
    gpt_pi_card card.img
    sgdisk -h 1:2:EE card.img >/dev/null
    truncate -s 512M drive.img
    expect 0 bootshift clone -y card.img drive.img
    assert_clean drive.img 2
    assert_contains "$(sgdisk -v drive.img)" 'No problems found'
    assert_equal "$(sfdisk -Y dos -J drive.img | jq -c '[.partitiontable.partitions[:2][] | .start, .size]')" \
        "$(sfdisk -J drive.img | jq -c '[.partitiontable.partitions[] | .start, .size]')"
}

test_root_size_and_boot_size() {
    make_pi_card card.img
    truncate -s 1G drive.img
    expect 0 bootshift clone -y --boot-size 200M --root-size 300M card.img drive.img
    assert_equal "$(partition_size drive.img 1) $(partition_size drive.img 2)" "$((200 << 20)) $((300 << 20))"
    assert_pi_copy card.img drive.img
    assert_same_files card.img drive.img 1
    assert_same_files card.img drive.img 2
    assert_fills_partition drive.img 2
    [ "$(mdir -i drive.img@@4M ::/ | sed -n 's/ bytes free//p' | tr -d ' ')" -gt 190000000 ]
}

test_exclude_makes_it_fit() {
    pi_table card.img
    pi_trees 5e3da3da
    head -c 40M /dev/urandom >tree/root/home/pi/film.mkv
    install -m 600 <(head -c 90M /dev/urandom) tree/root/var/swap
    install -m 600 <(head -c 2M /dev/urandom) tree/root/var/small-swap
    mkswap -q tree/root/var/swap
    mkswap -q tree/root/var/small-swap
    pi_format card.img
    truncate -s 130M drive.img
    refused 'too small by' drive.img clone -y card.img drive.img
    expect 0 bootshift clone -y --exclude '*.mkv' --exclude /var/swap card.img drive.img
    assert_same_files card.img drive.img 2 --exclude '*.mkv' --exclude '*swap'
    assert_equal "$(read_file drive.img 2 /home/pi/film.mkv | wc -c) $(read_file drive.img 2 /var/swap | wc -c)" '0 0'
    assert_equal "$(read_file drive.img 2 /var/small-swap | wc -c)" $((2 << 20))
}

test_writes_through_mmap_reach_a_file_level_copy() {
    make_pi_card card.img
    mount_partition card.img 2 root
    echo OLD >root/mapped
    mkfifo orders
    xfs_io root/mapped <orders &
    exec 7>orders
    printf '%s\n' 'mmap -w 0 4096' 'mwrite -S 0x41 0 3' >&7
    sleep 1.5 # so that its ctime is old, while its page stays dirty
    # --stop runs between the first pass and the freeze: the moment for a store that no timestamp shows.
    mkdir bin
    # shellcheck disable=SC2016 # for the stand-in's own shell
    printf '#!/bin/sh\n[ "$1" != stop ] || { echo "mwrite -S 0x42 0 3" >%s/orders; sleep 0.5; }\n' "$WORK" >bin/systemctl
    chmod +x bin/systemctl
    PATH=$WORK/bin:$PATH expect 0 bootshift clone -y --stop db --root-size 100M card.img drive.img
    exec 7>&-
    wait
    assert_equal "$(read_file drive.img 2 /mapped)" BBB
}
