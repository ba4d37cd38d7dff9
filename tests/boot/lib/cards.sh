# shellcheck shell=bash
# Bootable cards, laid out as each distribution does it. Every one holds Debian 12 with bootshift installed.

ROOT_UUID=e139ce78-9841-40fe-8823-96a304a09859
# Without address randomisation QEMU translates each library once, not once for every process.
# Boards with several cores keep to one, since emulated cores mostly wait for each other.
ARGUMENTS="quiet cryptomgr.notests norandmaps nokaslr mitigations=off init_on_alloc=0 audit=0 apparmor=0"

install_build() {
    "$ROOT/scripts/cross-build" "$1"
    make -sC "$ROOT" install BUILD="build/cross/$1" DESTDIR="$WORK/root" PREFIX=/usr
}

install_tarball() {
    local tarball
    tarball=$(DIST=$WORK "$ROOT/scripts/package" tar "$1")
    mkdir -p root/opt/bootshift
    tar -C root/opt/bootshift --strip-components 1 -xf "$tarball"
    ln -s /opt/bootshift/bin/bootshift root/usr/local/bin
}

# system_tree ARCH [TARBALL_ARCH]: fills root/ and an empty boot/, and sets KERNEL, INITRD and FIRMWARE.
system_tree() {
    local guest
    guest=$(cached "$LAB/recipes/guest" "$1")
    cp -a "$guest/root" root
    cp -r "$LAB/overlay/." root
    if [ $# = 1 ]; then install_build "$1"; else install_tarball "$2"; fi
    systemctl -q --root root enable lab-agent.service
    mkdir boot
    KERNEL=$(echo root/boot/vmlinuz-*) INITRD=$(echo root/boot/initrd.img-*) FIRMWARE=$guest/firmware
}

# put_loader IMAGE SECTOR <loader
put_loader() { dd of="$1" bs=64k seek=$(($2 * 512)) oflag=seek_bytes conv=notrunc status=none; }

# make_uinitrd FILE
make_uinitrd() { mkimage -A arm -O linux -T ramdisk -C none -n uInitrd -d "$INITRD" "$1" >/dev/null; }

# extlinux_conf DIRECTORY PREFIX ROOT
extlinux_conf() {
    mkdir -p "$1/extlinux"
    cat >"$1/extlinux/extlinux.conf" <<END
default l0
label l0
	linux $2/${KERNEL##*/}
	initrd $2/${INITRD##*/}
	append root=$3 rw rootwait console=ttyAMA0 $ARGUMENTS
END
}

# Radxa OS: GPT, a loader below 16 MiB, and /boot inside the root filesystem.
make_radxa_card() {
    system_tree arm64
    radxa_card "$1"
}

# radxa_card IMAGE: that layout around root/.
radxa_card() {
    make_disk "$1" 512M <<<$'label: gpt\nstart=16M, type=linux, name=rootfs, attrs=LegacyBIOSBootable'
    head -c 200000 /dev/urandom | put_loader "$1" 64
    install -D -t root/srv "$(cached "$LAB/recipes/u-boot")/u-boot.bin"
    systemctl -q --root root enable lab-spi-flash.service
    extlinux_conf root/boot /boot "UUID=$ROOT_UUID"
    echo "root=UUID=$ROOT_UUID rw rootwait console=ttyAMA0 $ARGUMENTS" >root/etc/kernel/cmdline
    echo "UUID=$ROOT_UUID / ext4 defaults 0 1" >root/etc/fstab
    make_ext4 "$1" 1 root -L rootfs -U $ROOT_UUID
}

# Hardkernel's Ubuntu: a loader from sector 1, and boot.ini on a FAT at /media/boot.
make_hardkernel_card() {
    system_tree armhf armel # such old systems use a tarball, and this one gets no other run on an ARM kernel
    make_disk "$1" 512M <<<$'label: dos\nstart=2048, size=64M, type=c\ntype=83'
    head -c 1000000 /dev/urandom | put_loader "$1" 1
    cp "$KERNEL" boot/zImage
    make_uinitrd boot/uInitrd
    cat >boot/boot.ini <<END
ODROIDXU-UBOOT-CONFIG

setenv bootargs "console=ttyAMA0 root=UUID=$ROOT_UUID rootwait ro fsck.repair=yes $ARGUMENTS"
fatload mmc 0:1 0x40008000 zImage
fatload mmc 0:1 0x42000000 uInitrd
bootz 0x40008000 0x42000000 0x44000000
END
    mkdir -p root/media/boot
    printf '%s\n' "UUID=$ROOT_UUID / ext4 errors=remount-ro,noatime 0 1" 'LABEL=boot /media/boot vfat defaults 0 1' >root/etc/fstab
    make_fat "$1" 1 boot -n boot
    make_ext4 "$1" 2 root -L rootfs -U $ROOT_UUID
}

# Armbian: one partition, boot.scr reading armbianEnv.txt, and Debian's real U-Boot at 8 KiB.
make_armbian_card() {
    system_tree armhf
    make_disk "$1" 512M <<<$'label: dos\nstart=8192, type=83'
    put_loader "$1" 16 <"$FIRMWARE/u-boot-sunxi-with-spl.bin"
    ln -s "${KERNEL##*/}" root/boot/zImage
    make_uinitrd "root/boot/uInitrd-${KERNEL#*vmlinuz-}"
    ln -s "uInitrd-${KERNEL#*vmlinuz-}" root/boot/uInitrd
    install -D -t root/boot/dtb "$FIRMWARE/sun8i-h3-orangepi-pc.dtb"
    printf '%s\n' "rootdev=UUID=$ROOT_UUID" rootfstype=ext4 "extraargs=$ARGUMENTS nosmp" >root/boot/armbianEnv.txt
    cat >root/boot/boot.cmd <<'END'
setenv rootdev "/dev/mmcblk0p1"
load ${devtype} ${devnum} ${kernel_addr_r} ${prefix}armbianEnv.txt
env import -t ${kernel_addr_r} ${filesize}
setenv bootargs "root=${rootdev} rootwait rootfstype=${rootfstype} console=ttyS0,115200 ${extraargs}"
load ${devtype} ${devnum} ${fdt_addr_r} ${prefix}dtb/sun8i-h3-orangepi-pc.dtb
load ${devtype} ${devnum} ${ramdisk_addr_r} ${prefix}uInitrd
load ${devtype} ${devnum} ${kernel_addr_r} ${prefix}zImage
bootz ${kernel_addr_r} ${ramdisk_addr_r} ${fdt_addr_r}
END
    mkimage -A arm -T script -C none -d root/boot/boot.cmd root/boot/boot.scr >/dev/null
    echo "UUID=$ROOT_UUID / ext4 defaults,noatime,commit=600,errors=remount-ro 0 1" >root/etc/fstab
    make_ext4 "$1" 1 root -L armbi_root -U $ROOT_UUID
}

# two_partition_card IMAGE BOOT_MOUNT_POINT: MBR, with boot/ on a FAT and root/ on ext4, both named by PARTUUID.
two_partition_card() {
    make_disk "$1" 512M <<<$'label: dos\nlabel-id: 0x5e3da3da\nstart=8192, size=96M, type=c, bootable\nstart=100M, type=83'
    mkdir -p "root$2"
    printf '%s\n' "PARTUUID=5e3da3da-01 $2 vfat defaults 0 2" 'PARTUUID=5e3da3da-02 / ext4 defaults,noatime 0 1' >root/etc/fstab
    make_fat "$1" 1 boot -n bootfs
    make_ext4 "$1" 2 root -L rootfs
}

# Raspberry Pi OS 12.
make_raspios_card() {
    system_tree arm64
    mv "$KERNEL" boot/kernel8.img
    cp "$INITRD" boot/initramfs8
    cp "$FIRMWARE/bcm2837-rpi-3-b-plus.dtb" boot/bcm2710-rpi-3-b-plus.dtb
    fdtput -r boot/bcm2710-rpi-3-b-plus.dtb /soc/serial@7e201000/bluetooth # as disable-bt does: frees the console
    head -c 50000 /dev/urandom | tee boot/bootcode.bin boot/start.elf >boot/fixup.dat
    printf '%s\n' auto_initramfs=1 arm_64bit=1 '[all]' >boot/config.txt
    echo "console=ttyAMA0 root=PARTUUID=5e3da3da-02 rootfstype=ext4 fsck.repair=yes rootwait $ARGUMENTS isolcpus=1-3" >boot/cmdline.txt
    echo 'DO NOT EDIT THIS FILE. It has moved to /boot/firmware/cmdline.txt' >root/boot/cmdline.txt
    two_partition_card "$1" /boot/firmware
}

# MBR, with extlinux.conf on a FAT at /boot.
make_extlinux_card() {
    system_tree arm64
    mv root/boot/* boot
    extlinux_conf boot "" PARTUUID=5e3da3da-02
    two_partition_card "$1" /boot
}

# add_btrfs ARCH: to root/, as apt would leave it, but for the initramfs.
add_btrfs() {
    local version
    version=$(ls root/usr/lib/modules)
    BTRFS_LAYER=$(cached "$LAB/recipes/btrfs-layer" "$1" "$version")
    cp -a "$BTRFS_LAYER/programs/." root
    cp -r "$BTRFS_LAYER/modules/." root/usr/lib/modules
    depmod -b root "$version"
}
