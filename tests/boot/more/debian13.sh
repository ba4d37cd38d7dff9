# shellcheck shell=bash
# Debian 13 with a dracut initramfs: its trial boot, and a system that GRUB starts through EFI.
. "$ROOT/tests/boot/lib/lab.sh"

# Fills root/ and an empty boot/, and sets KERNEL and INITRD.
debian13_tree() {
    cp -a "$(cached "$LAB/recipes/dracut-guest")/root" root
    cp -r "$LAB/overlay/." root
    install_build arm64
    systemctl -q --root root enable lab-agent.service
    mkdir boot
    KERNEL=$(echo root/boot/vmlinuz-*) INITRD=$(echo root/boot/initrd.img-*)
    # A virtual disk counts as being on the profile's first bus.
    install -D /dev/stdin root/etc/bootshift/boards/virt.ini <<<$'[board]\nname = virt\ncompatible = linux,dummy-virt
buses = nvme\n[boot]\nmethod = u-boot\nfull = nvme'
}

# add_to_initramfs DIRECTORY: its files, as one more archive.
add_to_initramfs() { (cd "$1" && find . | cpio --quiet -o -H newc | zstd -1) >>"$INITRD"; }

# What `dracut --hostonly` adds for a partition that fstab mounts, by dracut's own function.
wait_in_initramfs_for() {
    mkdir -p waits/var/lib/dracut/hooks/{initqueue/finished,emergency}
    # shellcheck disable=SC2016 # for the inner shell
    PREFIX=$WORK/waits DRACUT_SYSTEMD=1 hookdir=/var/lib/dracut/hooks bash -c '. "$0" && wait_for_dev "$1" 0' \
        root/usr/lib/dracut/modules.d/*base/dracut-dev-lib.sh "$1"
    add_to_initramfs waits
}

rewind() {
    pull_the_plug
    cp --sparse=always migrated/*.img .
}

test_dracut_has_a_trial_and_falls_back() {
    debian13_tree
    mv root/boot/* boot
    extlinux_conf boot "" PARTUUID=5e3da3da-02
    two_partition_card card.img /boot
    truncate -s 1G ssd.img
    power_on generic card=card.img nvme=ssd.img
    migrate_while_writing /dev/nvme0n1 root-only --no-bench
    assert_json '.switch.trial == "initramfs"'
    power_off
    mkdir migrated
    cp --sparse=always card.img ssd.img migrated

    power_on generic card=card.img nvme=ssd.img
    assert_migrated /dev/nvme0n1p2

    rewind
    power_on generic card=card.img
    assert_fell_back /dev/mmcblk0p2 "did not appear"

    rewind
    printf '%s\n' 'cd /usr/lib/systemd' 'rm systemd' 'write root/usr/bin/false systemd' |
        debugfs -w -f - "ssd.img?offset=$(partition_start ssd.img 2)" >/dev/null
    power_on generic card=card.img nvme=ssd.img
    assert_equal "$RESETS" 1 "resets"
    assert_fell_back /dev/mmcblk0p2 "did not finish starting"
}

# Debian's U-Boot as it comes, which offers EFI and tries a virtio disk before an NVMe one.
board_efi() {
    local disk
    QEMU=(qemu-system-aarch64 -M virt -cpu cortex-a53 -m 1024 -bios /usr/lib/u-boot/qemu_arm64/u-boot.bin)
    for disk; do
        case $disk in
        card=*) plug "nvme=${disk#*=}" ;;
        *) QEMU+=(-drive "if=virtio,format=raw,cache=unsafe,file=${disk#*=}") ;;
        esac
    done
}

make_grub_card() {
    debian13_tree
    mkdir -p modules/usr/lib root/boot/{efi,grub} boot/EFI/{BOOT,debian}
    cp -a root/usr/lib/modules modules/usr/lib
    add_to_initramfs modules
    wait_in_initramfs_for /dev/disk/by-uuid/1A2B-3C4D
    cp root/usr/lib/grub/arm64-efi/monolithic/grubaa64.efi boot/EFI/BOOT/BOOTAA64.EFI
    # shellcheck disable=SC2016 # GRUB's variables
    printf '%s\n' "search.fs_uuid $ROOT_UUID root" 'set prefix=($root)/boot/grub' 'configfile $prefix/grub.cfg' \
        >boot/EFI/debian/grub.cfg
    cat >root/boot/grub/grub.cfg <<END
set timeout=0
menuentry Debian {
	search --no-floppy --fs-uuid --set=root $ROOT_UUID
	linux ${KERNEL#root} root=UUID=$ROOT_UUID rw console=ttyAMA0 rd.driver.pre=virtio_blk $ARGUMENTS
	initrd ${INITRD#root}
}
END
    printf '%s\n' "UUID=$ROOT_UUID / ext4 defaults 0 1" 'UUID=1A2B-3C4D /boot/efi vfat defaults 0 2' >root/etc/fstab
    make_disk "$1" 512M <<<$'label: dos\nstart=8192, size=34M, type=ef, bootable\nstart=40M, type=83'
    make_fat "$1" 1 boot -i 1a2b3c4d
    make_ext4 "$1" 2 root -U "$ROOT_UUID"
}

test_grub_migrates_boots_alone_and_rolls_back() {
    make_grub_card card.img
    truncate -s 1G ssd.img
    power_on efi card=card.img drive=ssd.img
    migrate_while_writing /dev/vda full --no-bench --mode full --allow unseen-loader
    assert_json '.verdict == "should-boot" and .switch.trial == "initramfs"'
    power_off

    power_on efi drive=ssd.img
    assert_migrated /dev/vda2
    assert_mounted /boot/efi /dev/vda1
    power_off

    power_on efi card=card.img drive=ssd.img
    await_first_boot
    expect 0 guest bootshift rollback --yes
    restart
    assert_mounted / /dev/nvme0n1p2
    assert_mounted /boot/efi /dev/nvme0n1p1
}
