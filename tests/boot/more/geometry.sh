# shellcheck shell=bash
# Clones that change the geometry, and filesystems that only a board's kernel can mount.
. "$ROOT/tests/boot/lib/lab.sh"

# Made on the host. The original stays attached, in a reader, where an ambiguous reference could find it.
assert_clone_boots() {
    "$ROOT/scripts/cross-build" amd64
    make_extlinux_card card.img
    BOOTSHIFT=$ROOT/build/cross/amd64/bootshift expect 0 bootshift clone card.img nvme.img --yes
    power_on generic nvme=nvme.img uas=card.img
    assert_booted_cleanly
    assert_mounted / /dev/nvme0n1p2
    assert_mounted /boot /dev/nvme0n1p1
    expect 0 guest bootshift verify
}

test_smaller_clone_boots() {
    truncate -s 300M nvme.img
    assert_clone_boots
}

test_mbr_card_cloned_to_gpt_boots() {
    truncate -s 3T nvme.img
    assert_clone_boots
    assert_equal "$(guest lsblk -dno PTTYPE /dev/nvme0n1)" gpt
}

# assert_guest_files_match DEVICE TYPE: compares it with the original, which is mounted at /mnt/TYPE.
assert_guest_files_match() {
    local original copy
    guest sh -c "mkdir -p /mnt/copy && mount -r -t $2 $1 /mnt/copy"
    original=$(guest lab-files list "/mnt/$2")
    copy=$(guest lab-files list /mnt/copy)
    assert_contains "$original" "A long name.txt"
    assert_equal "$copy" "$original" "the files on $1"
    guest umount /mnt/copy
}

test_mounted_fat_and_f2fs_are_cloned() {
    local serial target
    make_extlinux_card card.img
    make_disk data.img 256M <<<$'label: dos\nstart=2048, size=64M, type=c\ntype=83'
    truncate -s 512M nvme.img nvme4k.img
    power_on generic card=card.img uas=data.img nvme=nvme.img nvme4k=nvme4k.img
    guest sh -ec 'mkfs.fat -F 32 /dev/sda1 >/dev/null; mkfs.f2fs -q /dev/sda2; mkdir -p /mnt/vfat /mnt/f2fs
        mount -t vfat /dev/sda1 /mnt/vfat; mount -t f2fs /dev/sda2 /mnt/f2fs'

    for serial in nvme nvme4k; do
        # Left unflushed: the clone has to see to that.
        guest sh -ec "lab-files fill /mnt/vfat/$serial; lab-files fill /mnt/f2fs/$serial unix"
        target=$(guest readlink -f "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_$serial")
        expect 0 guest bootshift clone /dev/sda "$target" --yes --json
        assert_json .verified
        expect 0 guest fsck.fat -n "${target}p1"
        expect 0 guest fsck.f2fs --dry-run -f "${target}p2"
        assert_lacks "$(<out)" "[Fail]"
        assert_guest_files_match "${target}p1" vfat
        assert_guest_files_match "${target}p2" f2fs
    done
    assert_equal "$(guest blockdev --getss "$target")" 4096
    guest touch /mnt/vfat/writable /mnt/f2fs/writable
}
