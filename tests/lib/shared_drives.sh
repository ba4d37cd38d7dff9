# shellcheck shell=bash
# Drives that hold their owner's data, and the proof that it has been left alone.

# make_shared_drive IMAGE SIZE NUMBER <sfdisk-script: that partition is the one to keep. It looks like another
# system, so that whatever goes by files alone would take it for the one to boot, edit or hide.
make_shared_drive() {
    KEPT=$3
    make_disk "$1" "$2"
    mkdir -p films/{boot/extlinux,etc,usr}
    head -c 1M /dev/urandom >films/film
    echo 'LABEL=films / ext4 defaults 0 1' >films/etc/fstab
    printf '%s\n' 'label other' 'append root=LABEL=films' >films/boot/extlinux/extlinux.conf
    make_ext4 "$1" "$KEPT" films -L films
}

# Its entry, the disk's ID and every byte of it. Without the backup header, since Linux does not fall back on that.
kept_digest() {
    local start size
    cp --sparse=always "$1" "$WORK/.primary"
    dd if=/dev/zero of="$WORK/.primary" count=1 seek=$(($(stat -c %s "$1") / 512 - 1)) conv=notrunc status=none
    sfdisk -d "$WORK/.primary" 2>/dev/null | grep -E "^label-id|[^0-9]$KEPT : "
    rm "$WORK/.primary"
    locate_partition "$1" "$KEPT"
    dd if="$1" bs=1M iflag=skip_bytes,count_bytes skip="$start" count="$size" status=none | sha256sum
}

remember_kept() { KEPT_DIGEST=$(kept_digest "$1"); }
assert_kept() { assert_equal "$(kept_digest "$1")" "$KEPT_DIGEST" "the kept partition of $1"; }
partition_numbers() { sfdisk -d "$1" | sed -n 's/.*[^0-9]\([0-9]\+\) : start.*/\1/p' | xargs; }
