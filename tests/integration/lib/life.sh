# shellcheck shell=bash
# A board after its move: more drives, its owner's data, and kernel upgrades.
. "$ROOT/tests/integration/lib/switch.sh"

# add_another NAME [ADD_DRIVE [SIZE]]: prints a further, blank drive.
add_another() {
    local device
    truncate -s "${3:-200M}" "$1.img"
    device=$(attach "$1.img")
    "${2:-add_usb_drive}" "$device"
    echo "$device"
}

# on_root DISK COMMAND...: runs it in that disk's root directory.
on_root() {
    mount_partition "$1" "$ROOT_NUMBER" "$WORK/.root"
    (cd "$WORK/.root" && "${@:2}")
    umount "$WORK/.root"
    sync "$1"
}

write_diary() { on_root "$1" tee diary <<<"$2" >/dev/null; }
diary_on() { read_file "$1" "$ROOT_NUMBER" /diary; }

# arrive_on DISK: a good boot of it.
arrive_on() {
    start_from "$1"
    expect 0 on_board verify --first-boot
}

# For a disk that is not the running one.
power_down() { : >sysroot/proc/self/mountinfo; }

# assert_next_boot card|drive: by `status` on the running disk.
assert_next_boot() {
    expect 0 on_board status -J
    assert_json ".migration.next_boot == \"$1\""
}

# replace_kernel: in the current directory, a Radxa OS's root gets 6.2.0, and loses its old kernel.
replace_kernel() {
    mv "usr/lib/modules/$DISTRO_KERNEL" usr/lib/modules/6.2.0
    rm "boot/vmlinuz-$DISTRO_KERNEL" "boot/initrd.img-$DISTRO_KERNEL"
    DISTRO_KERNEL=6.2.0 sample_kernel boot vmlinuz-6.2.0 initrd.img-6.2.0
    sed -i "s/$DISTRO_KERNEL/6.2.0/" ".$BOOT_FILE"
}

# A ROCK Pi 4 whose loader in SPI flash has that order. The card and an NVMe drive hold Radxa OS.
set_up_rock() {
    set_up rockpi4 radxa_os add_nvme_drive
    [ -z "${1:-}" ] || add_spi_flash "$1"
}

# With nothing else attached, its boot chain is whole and leads to itself.
assert_boots_alone() {
    assert_names_root "$(loader_root "$1")" "$1"
    sync "$1"
    cp --sparse=always "$(losetup -nO BACK-FILE "$1")" alone.img
    mv sysroot/sys/block sysroot/sys/block.away
    mkdir sysroot/sys/block
    expect 0 on_board verify -J alone.img
    assert_json '.verdict == "should-boot"'
    rmdir sysroot/sys/block
    mv sysroot/sys/block.away sysroot/sys/block
    rm alone.img
}
