# shellcheck shell=bash
# Which btrfs subvolume is the root: the one that the kernel would mount.
. "$ROOT/tests/integration/lib/switch.sh"

# make_btrfs_card BOARD: from tree/, with the root in the subvolume @. Leaves the top level mounted at top/.
make_btrfs_card() {
    make_board "$1"
    truncate -s 300M card.img
    sfdisk -q -N 2 card.img <<<',240M'
    make_fat card.img 1 tree/boot
    attach_pair
    mkfs.btrfs -q "${card}p2" >/dev/null
    mount_at "${card}p2" top
    btrfs -q subvolume create top/@
    cp -a tree/root/. top/@
}

test_a_btrfs_subvolume_without_an_fstab() {
    distro_raspios_bookworm card.img
    sed -i 's/rootfstype=ext4/rootflags=subvol=@/' tree/boot/cmdline.txt
    rm tree/root/etc/fstab
    echo ID=debian >tree/root/etc/os-release
    make_btrfs_card rpi4
    umount top
    expect 0 on_board verify "$card"
    migrate
    mount_at "${drive}p2" top -o ro
    [ -f top/@/var/lib/bootshift/migration.json ] || fail "the record is not in the root's subvolume"
    umount top
    expect 0 on_board rollback -y --from "$card"
}

test_a_snapshot_of_a_switched_card_is_not_taken_for_its_root() {
    distro_raspios_bookworm card.img
    sed -i s/ext4/btrfs/ tree/boot/cmdline.txt tree/root/etc/fstab
    make_btrfs_card rpi3
    btrfs subvolume set-default top/@
    umount top
    migrate
    mount_at "${card}p2" top -o subvolid=5
    btrfs -q subvolume snapshot -r top/@ top/@earlier
    umount top
    expect 0 on_board rollback -y --from "$card"
    expect 0 bootshift clone -y "$card" copy.img
    expect 0 bootshift verify copy.img
}

# pi4_on_btrfs ARGUMENT: with that kernel argument in place of rootfstype=.
pi4_on_btrfs() {
    distro_raspios_bookworm card.img
    sed -i "s|rootfstype=ext4|$1|" tree/boot/cmdline.txt
    sed -i s/ext4/btrfs/ tree/root/etc/fstab
    make_btrfs_card rpi4
}

# assert_migrates_subvolume PATH
assert_migrates_subvolume() {
    umount top
    migrate
    mount_at "${drive}p2" top -o ro,subvolid=5
    assert_equal "$(find top -name migration.json)" "top/$1/var/lib/bootshift/migration.json"
    [ ! -e "top/$1/etc/fstab" ] || assert_contains "$(cat "top/$1/etc/fstab")" "$(partuuid "$drive" 1)"
    umount top
    expect 0 on_board verify "$drive"
    expect 0 on_board rollback -y --from "$card"
}

make_snapper_snapshot() {
    mkdir -p top/@/.snapshots/1
    btrfs -q subvolume snapshot top/@ top/@/.snapshots/1/snapshot
}

test_the_default_subvolume_outranks_an_old_one() {
    pi4_on_btrfs ''
    btrfs -q subvolume snapshot top/@ top/@restored
    btrfs subvolume set-default top/@restored
    assert_migrates_subvolume @restored
}

test_a_nested_default_subvolume() {
    pi4_on_btrfs ''
    make_snapper_snapshot
    btrfs subvolume set-default top/@/.snapshots/1/snapshot
    assert_migrates_subvolume @/.snapshots/1/snapshot
}

test_a_default_subvolume_without_an_fstab() {
    pi4_on_btrfs ''
    rm top/@/etc/fstab
    btrfs subvolume set-default top/@
    assert_migrates_subvolume @
}

test_the_loaders_subvolume_outranks_the_default() {
    pi4_on_btrfs rootflags=compress=zstd,subvol=/@/.snapshots/1/snapshot
    make_snapper_snapshot
    btrfs subvolume set-default top/@
    assert_migrates_subvolume @/.snapshots/1/snapshot
}

test_the_loaders_subvolume_outranks_a_system_at_the_top_level() {
    pi4_on_btrfs rootflags=subvol=@
    cp -a tree/root/. top
    assert_migrates_subvolume @
}

test_a_snapshot_does_not_stand_in_for_a_lost_subvolume() {
    pi4_on_btrfs rootflags=subvol=@
    mv top/@ top/@earlier
    umount top
    expect 4 on_board verify "$card"
    assert_said 'holds no system'
}

# Debian's hook writes root=$ROOTPART, and adds the subvolume itself only while that is not set.
test_a_pinned_rootpart_keeps_the_subvolume() {
    pi4_on_btrfs rootflags=subvol=@
    echo '#ROOTPART=auto' | install -D /dev/stdin top/@/etc/default/raspi-firmware
    umount top
    expect 0 bootshift clone -y "$card" copy.img
    mount_partition copy.img 2 copy subvol=@
    # shellcheck disable=SC2016 # for the inner shell
    assert_equal "$(sh -c '. copy/etc/default/raspi-firmware && echo "root=$ROOTPART"')" \
        "root=PARTUUID=$(partuuid copy.img 2) rootflags=subvol=/@"
}
