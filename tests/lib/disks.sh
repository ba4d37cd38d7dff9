# shellcheck shell=bash
# Making card images and loop devices, and looking into them with other people's tools.

export MTOOLS_SKIP_CHECK=1

# partition_field DISK NUMBER FIELD: start, size, uuid, type... as sfdisk reports it, or "null".
partition_field() {
    local line
    line=$(sfdisk -d "$1" 2>/dev/null | grep -E "[^0-9]$2 : start=")
    if [[ $line =~ \ $3=\ *(\"([^\"]*)\"|([^,]*)) ]]; then
        echo "${BASH_REMATCH[2]}${BASH_REMATCH[3]}"
    else
        echo null
    fi
}

sector_size() { sfdisk -d "$1" 2>/dev/null | sed -n 's/^sector-size: //p'; }

# locate_partition DISK NUMBER: sets the caller's $start and $size, in bytes. It runs often, so it starts one process.
locate_partition() {
    local pattern="sector-size: ([0-9]+).*[^0-9]$2 : start= *([0-9]+), size= *([0-9]+)"
    [[ $(sfdisk -d "$1" 2>/dev/null) =~ $pattern ]] || { echo "$1 has no partition $2" >&2 && return 1; }
    start=$((BASH_REMATCH[1] * BASH_REMATCH[2])) size=$((BASH_REMATCH[1] * BASH_REMATCH[3]))
}

partition_start() {
    local start size
    locate_partition "$1" "$2" && echo "$start"
}

partition_size() {
    local start size
    locate_partition "$1" "$2" && echo "$size"
}

disk_id() { blkid -p -o value -s PTUUID "$1"; }

# fs_tag DISK NUMBER TAG: UUID, LABEL or TYPE.
fs_tag() {
    local start size
    locate_partition "$1" "$2" && located_tag "$1" "$3"
}

located_tag() { blkid -p -O "$start" -S "$size" -o value -s "$2" "$1"; }

# make_disk IMAGE SIZE <sfdisk-script
make_disk() {
    truncate -s "$2" "$1"
    sfdisk -q "$1"
}

# make_ext4 IMAGE NUMBER TREE [mke2fs options]
make_ext4() {
    local image=$1 number=$2 tree=$3
    shift 3
    mke2fs -qF -t ext4 -b 4096 -d "$tree" -E "offset=$(partition_start "$image" "$number"),nodiscard" "$@" \
        "$image" "$(($(partition_size "$image" "$number") / 1024))k" >/dev/null
}

# make_fat IMAGE NUMBER TREE [mkfs.fat options]
make_fat() {
    local image=$1 number=$2 tree=$3 start size
    shift 3
    start=$(partition_start "$image" "$number")
    size=$(partition_size "$image" "$number")
    truncate -s "$size" "$WORK/.fat"
    mkfs.fat "$@" "$WORK/.fat" >/dev/null 2>&1
    find "$tree" -mindepth 1 -maxdepth 1 -exec mcopy -smi "$WORK/.fat" {} ::/ \;
    dd if="$WORK/.fat" of="$image" bs=1M seek="$start" oflag=seek_bytes conv=notrunc,sparse status=none
    rm "$WORK/.fat"
}

# read_file DISK NUMBER PATH: from ext4 or FAT, without mounting.
read_file() {
    local start size
    locate_partition "$1" "$2" || return
    if [ "$(located_tag "$1" TYPE)" = vfat ]; then
        mtype -i "$1@@$start" "::$3" 2> >(sed 's/Could not get geometry[^)]*)//' >&2)
    else
        has_file "$@" && debugfs -R "cat \"$3\"" "$1?offset=$start" 2>/dev/null
    fi
}

# has_file DISK NUMBER PATH: ends the test, rather than say no, if the filesystem cannot be read.
has_file() {
    local start size said
    locate_partition "$1" "$2" || fail "cannot read $1"
    if [ "$(located_tag "$1" TYPE)" = vfat ]; then
        said=$(mdir -b/ -i "$1@@$start" :: 2>&1) || fail "cannot list partition $2 of $1: $said"
        grep -qixF -e "::$3" -e "::$3/" <<<"$said"
    else
        said=$(debugfs -R "stat \"$3\"" "$1?offset=$start" 2>&1)
        [[ $said == *'Inode: '* || $said == *'File not found by ext2_lookup'* ]] || fail "cannot read partition $2 of $1: $said"
        [[ $said == *'Inode: '* ]]
    fi
}

# assert_no_file DISK NUMBER PATH...
assert_no_file() {
    local path
    for path in "${@:3}"; do
        ! has_file "$1" "$2" "$path" || fail "partition $2 of $1 has $path"
    done
}

detach() {
    local device=$1 token=$2
    # The number may have gone to another test since.
    [ "$(losetup -nO BACK-FILE "$device")" = "$token" ] || return 0
    losetup -d "$device"
}

# attach FILE [losetup options]: prints a loop device, with its partitions, that goes when the test ends.
attach() {
    local file=$1 device
    shift
    device=$(losetup -f --show -P "$@" "$file")
    defer detach "$device" "$(losetup -nO BACK-FILE "$device")"
    partx -u "$device" 2>/dev/null || true
    echo "$device"
}

# As under systemd. The work directory is a mount of its own, so that nothing else is shared.
share_mounts() {
    mount --bind "$WORK" "$WORK"
    defer umount -l "$WORK"
    mount --make-shared "$WORK"
    cd "$WORK" || return
}

# mount_at DEVICE DIRECTORY [mount options]
mount_at() {
    local device=$1 directory
    mkdir -p "$2"
    directory=$(realpath "$2")
    shift 2
    mount "$@" "$device" "$directory"
    defer umount "$directory"
    defer thaw "$directory"
}

# mount_partition DISK NUMBER DIRECTORY [options, as one word]
mount_partition() {
    mount_at "$1" "$3" -o "loop,offset=$(partition_start "$1" "$2"),sizelimit=$(partition_size "$1" "$2")${4:+,$4}"
}

# remove_from DISK NUMBER PATH...
remove_from() {
    local top=$WORK/.removing
    mount_partition "$1" "$2" "$top"
    (cd "$top" && rm -r -- "${@:3}")
    umount "$top"
    sync "$1"
}

# destroy_superblock DISK NUMBER
destroy_superblock() {
    dd if=/dev/zero of="$1" bs=4096 count=1 seek="$(partition_start "$1" "$2")" oflag=seek_bytes conv=fsync,notrunc status=none
}

# The filesystem's own checker must find nothing.
assert_clean() {
    local device type status=0
    type=$(fs_tag "$1" "$2" TYPE)
    device=$(losetup -f --show -r -o "$(partition_start "$1" "$2")" --sizelimit "$(partition_size "$1" "$2")" "$1")
    case $type in
    ext?) e2fsck -fn "$device" ;;
    vfat) fsck.fat -n "$device" ;;
    xfs) xfs_repair -n "$device" ;;
    btrfs) btrfs check --readonly "$device" ;;
    *) false ;;
    esac >"$WORK/.fsck" 2>&1 || status=$?
    losetup -d "$device"
    [ "$status" = 0 ] || fail "partition $2 of $1 ($type) is not clean: $(cat "$WORK/.fsck")"
}

assert_no_table() {
    assert_equal "$(blkid -p -o value -s PTTYPE "$1" || true)" "" "partition table of $1"
    ! sfdisk -d "$1" >/dev/null 2>&1 || fail "sfdisk finds a table on $1"
}

# Of a whole image or device, as it is on the medium.
digest() {
    if [ -b "$1" ]; then
        dd if="$1" bs=4M iflag=direct status=none | cksum
    else
        cksum <"$1"
    fi
}

# Only while it is still a mount point: otherwise this would reach the filesystem beneath.
thaw() {
    mountpoint -q "$1" && fsfreeze -u "$1"
}

# extract_root DISK FILE: a copy of partition 2.
extract_root() {
    dd if="$1" of="$2" bs=1M iflag=skip_bytes,count_bytes skip="$(partition_start "$1" 2)" \
        count="$(partition_size "$1" 2)" conv=sparse status=none
}
