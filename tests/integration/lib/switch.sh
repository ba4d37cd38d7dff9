# shellcheck shell=bash
# Loop devices play the card and the drive of a stand-in board.

# set_up BOARD DISTRO [ADD_DRIVE]: leaves the devices in $card and $drive.
set_up() {
    make_board "$1"
    make_distro "$2" card.img
    truncate -s 160M drive.img
    card=$(attach card.img)
    drive=$(attach drive.img)
    add_card "$card"
    "${3:-add_usb_drive}" "$drive"
    original=$(boot_digest "$card")
    sys_put proc/sys/kernel/random/boot_id first
}

# For a card.img that the test has made itself.
attach_pair() {
    truncate -s 400M drive.img
    card=$(attach card.img)
    drive=$(attach drive.img)
    add_card "$card"
    add_usb_drive "$drive"
}

migrate() { expect 0 on_board migrate -Jy --no-bench --from "$card" "$drive"; }

# start_from DISK: the board as it is after a boot with the root on that disk.
start_from() {
    : >sysroot/proc/self/mountinfo
    rm -rf mailbox/8* sysroot/run
    sys_put proc/sys/kernel/random/boot_id "boot-$RANDOM"
    board_mounts "$1" "$ROOT_NUMBER" /
    rm -f sysroot/var/lib/bootshift/migration.json
    ! has_file "$1" "$ROOT_NUMBER" /var/lib/bootshift/migration.json ||
        sys_put var/lib/bootshift/migration.json "$(read_file "$1" "$ROOT_NUMBER" /var/lib/bootshift/migration.json)"
}

# first_boot_with DISK MOUNT_POINT STATUS: on the drive, with that disk's boot partition.
first_boot_with() {
    start_from "$drive"
    board_mounts "$1" 1 "$2" vfat
    expect "$3" on_board verify --first-boot
}

state_on() { read_file "$1" "$ROOT_NUMBER" /var/lib/bootshift/migration.json | jq -r .state; }
message_on() { read_file "$1" "$ROOT_NUMBER" /var/lib/bootshift/message; }
flat_message_on() { message_on "$1" | tr '\n' ' '; }
trial_on() { read_file "$1" "$ROOT_NUMBER" /etc/bootshift/on-trial; }
assert_card_restored() { assert_equal "$(boot_digest "$card")" "$original" "the card's boot files"; }

# To 6.2.0, on a Radxa OS in root-only mode. Leaves the drive mounted at system/, with the card inside.
upgrade_kernel() {
    mount_partition "$drive" 2 system
    mount_partition "$card" 2 system/media/mmcboot
    cp -a "system/usr/lib/modules/$DISTRO_KERNEL" system/usr/lib/modules/6.2.0
    DISTRO_KERNEL=6.2.0 sample_kernel system/boot vmlinuz-6.2.0 initrd.img-6.2.0
    sed -i "s/$DISTRO_KERNEL/6.2.0/" "system$BOOT_FILE"
    in_system "$WORK/system" /etc/kernel/postinst.d/zzz-bootshift
}

remember_root() { extract_root "$1" "${1##*/}.old"; }

# cut_power DISK: what changed on its unmounted root since remember_root is then only in the journal.
# A copy of the mounted filesystem would race with the kernel's writeback.
cut_power() {
    local old=${1##*/}.old size block
    extract_root "$1" root.new
    size=$(dumpe2fs -h "$old" 2>/dev/null | awk '/^Block size/ { print $3 }')
    { echo $((1024 / size)) && debugfs -R 'blocks <8>' "$old" 2>/dev/null; } | xargs -n 1 >blocks.kept
    { cmp -l "$old" root.new || true; } | awk -v size="$size" '{ print int(($1 - 1) / size) }' | uniq |
        grep -vxFf blocks.kept >blocks.changed
    while read -r block; do dd if=root.new bs="$size" skip="$block" count=1 status=none; done <blocks.changed >blocks
    printf '%s\n' journal_open "journal_write -b $(paste -sd, blocks.changed) blocks" journal_close |
        debugfs -wf - "$old" >/dev/null 2>&1
    assert_contains "$(dumpe2fs -h "$old" 2>/dev/null)" needs_recovery
    dd if="$old" of="$1" bs=1M oflag=seek_bytes seek="$(partition_start "$1" 2)" conv=fsync status=none
}

# without DISK COMMAND...: without its table, nothing finds that disk.
without() {
    dd if="$1" of=table count=1 status=none
    dd if=/dev/zero of="$1" count=1 conv=fsync status=none
    "${@:2}"
    dd if=table of="$1" conv=fsync status=none
}
