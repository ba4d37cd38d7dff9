# shellcheck shell=bash
# Cards with more than a system on them, and a look at a disk as its own fstab mounts it.

# three_partitions IMAGE SIZE: the Pi's trees, and a third partition that takes what a 160 MiB system leaves.
three_partitions() {
    make_disk "$1" "$2" <<<$'label: dos\nlabel-id: 0x5e3da3da\nstart=8192, size=34M, type=c\nstart=77824, size=122M, type=83\nstart=327680, type=83'
    pi_trees 5e3da3da
    mkdir -p tree/data tree/root/srv
}

# make_data_disk IMAGE [SIZE [MIB_OF_FILMS]]: /srv is partition 3.
make_data_disk() {
    three_partitions "$1" "${2:-256M}"
    echo 'PARTUUID=5e3da3da-03 /srv ext4 defaults 0 2' >>tree/root/etc/fstab
    head -c "${3:-2}M" /dev/urandom >tree/data/film
    ! declare -F tweak_tree >/dev/null || tweak_tree
    pi_format "$1"
    make_ext4 "$1" 3 tree/data
}

# put_bytes DISK NUMBER FILE [OFFSET]
put_bytes() {
    dd if="$3" of="$1" bs=1M oflag=seek_bytes seek=$(($(partition_start "$1" "$2") + ${4:-0})) conv=notrunc,fsync status=none
}

partition_digest() {
    dd if="$1" bs=1M iflag=skip_bytes,count_bytes skip="$(partition_start "$1" "$2")" count="$(partition_size "$1" "$2")" status=none | cksum
}

# In the tree: a kernel and a system that can run from either kind of root.
equip_for_btrfs() {
    mkdir -p tree/root/usr/sbin
    touch tree/root/usr/sbin/{mkfs.btrfs,btrfs,btrfstune,mke2fs,e2fsck}
    printf 'kernel/fs/%s.ko\n' btrfs/btrfs ext4/ext4 >>"$(echo tree/root/usr/lib/modules/*)/modules.builtin"
}

# mount_system DEVICE DIRECTORY [OPTION]: every Linux filesystem of that disk, by the disk's own fstab.
mount_system() {
    local disk=$1 top=$2 source place type options number
    blockdev --flushbufs "$disk" "$disk"p*
    options=defaults
    [ "$(fs_tag "$disk" "${ROOT_NUMBER:-2}" TYPE)" != btrfs ] || options=subvol=@
    mount_at "${disk}p${ROOT_NUMBER:-2}" "$top" -o "$options${3:+,$3}"
    while read -r source place type options _; do
        [[ $type =~ ^(ext4|btrfs)$ && $source != \#* && $place != / ]] || continue
        for number in 1 2 3 4 ''; do
            [ -e "${disk}p$number" ] || continue
            [[ $source != "PARTUUID=$(partuuid "$disk" "$number")" && $source != "UUID=$(fs_tag "$disk" "$number" UUID)" ]] || break
        done
        [ -n "$number" ] || continue
        [ -d "$top$place" ] || fail "$disk lacks the mount point $place"
        mount_at "${disk}p$number" "$top$place" -t "$type" -o "$options${3:+,$3}"
    done <"$top/etc/fstab"
}

# assert_same_system DEVICE DEVICE [rsync options]
assert_same_system() {
    mount_system "$1" one ro
    mount_system "$2" other ro
    assert_same_tree one other --exclude=lost+found --exclude=.bootshift-copy "${@:3}"
    umount -R one other
}

# in_system_of DEVICE COMMAND...
in_system_of() {
    mount_system "$1" "$WORK/.system"
    (cd "$WORK/.system" && "${@:2}")
    umount -R "$WORK/.system"
    sync "$1"
}

# uncover_as_advised DEVICE: runs the last refusal's command, on that disk's root in place of this machine's.
uncover_as_advised() {
    local rest
    rest=$(tr -s '\n ' ' ' <err | sed -n "s|.*unshare -m sh -c 'mount --bind \"/\" /mnt && cd \"/mnt/\([^']*\)'.*|\1|p")
    [ -n "$rest" ] || fail "no command was advised"
    mount_at "${1}p2" bare
    sh -c "cd \"bare/$rest"
    umount bare
}

fstab_of() { in_system_of "$1" cat etc/fstab; }

# blank NAME SIZE: prints its device.
blank() {
    truncate -s "$2" "$1.img"
    attach "$1.img"
}
