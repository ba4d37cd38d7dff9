# shellcheck shell=bash
# An owner's year with four disks and an image: see tests/year. scripts/year makes the long run.

# make_small_card FILESYSTEM: with little more room than its mkfs asks for.
make_small_card() {
    local -A megabytes=([ext4]=64 [xfs]=340 [btrfs]=300)
    local card
    make_disk card.img "${megabytes[$1]}M" <<<$'label: dos\nlabel-id: 0x5e3da3da\nstart=2048, size=8M, type=c\ntype=83'
    pi_trees 5e3da3da
    rm tree/root/home/pi/photos.bin
    truncate -s 100K tree/boot/kernel8.img
    mkdir tree/boot/notes
    sed -i "s/ext4/$1/" tree/boot/cmdline.txt tree/root/etc/fstab
    echo "kernel/fs/$1/$1.ko" >>tree/root/usr/lib/modules/*/modules.builtin
    make_fat card.img 1 tree/boot
    card=$(attach card.img)
    if [ "$1" = ext4 ]; then mkfs.ext4 -q -b 4096 "${card}p2"; else "mkfs.$1" -q "${card}p2"; fi
    mount_at "${card}p2" top
    cp -a tree/root/. top
    umount top
    sync "$card"
}

test_a_year_costs_no_file_and_no_disk_that_boots() {
    local filesystem=${YEAR_FILESYSTEM:-ext4} seeds=${YEAR_SEEDS:-1}
    make_small_card "$filesystem"
    # shellcheck disable=SC2046 # one word a seed
    python3 -B "$ROOT/tests/year" card.img "$filesystem" "${YEAR_STEPS:-40}" $(seq "${seeds%-*}" "${seeds#*-}") |
        tee -a "${YEAR_LOG:-/dev/null}"
}
