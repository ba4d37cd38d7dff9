# shellcheck shell=bash
# The emulated boards. Each board_* function runs at every power-on and leaves QEMU's command line in QEMU.
# Where a vendor's loader cannot be emulated, the function does its job: it reads the boot files as they are now.

# Without room for a second core, QEMU before 8.1 drops the guest's memory barriers, and its NVMe drive can miss a request.
PC=(qemu-system-x86_64 -M q35 -accel tcg -smp "1,maxcpus=2")

# plug SLOT=IMAGE...: sd (a board model's own slot), sdhci (a PCI card reader), nvme, nvme4k, uas, usb or virtio.
plug() {
    local disk slot
    for disk; do
        slot=${disk%%=*}
        QEMU+=(-drive "if=$([ "$slot" = sd ] && echo sd || echo none),id=$slot,format=raw,cache=unsafe,file=${disk#*=}")
        case $slot in
        sd) ;;
        sdhci) QEMU+=(-device sdhci-pci -device "sd-card,drive=$slot") ;;
        nvme) QEMU+=(-device "nvme,serial=$slot,drive=$slot") ;;
        nvme4k) QEMU+=(-device "nvme,serial=$slot,drive=$slot,logical_block_size=4096,physical_block_size=4096") ;;
        uas) # with the bogus optimal I/O size of many real bridges
            QEMU+=(-device qemu-xhci -device "usb-uas,id=bridge"
                -device "scsi-hd,bus=bridge.0,scsi-id=0,lun=0,opt_io_size=33553920,drive=$slot")
            ;;
        usb) QEMU+=(-device "usb-storage,drive=$slot,$USB_SOCKET") ;;
        virtio*) QEMU+=(-device "virtio-blk-pci,drive=$slot") ;;
        *) fail "no slot is called $slot" ;;
        esac
    done
}

# pose_as MODEL COMPATIBLE...: gives the machine in QEMU another board's identity.
pose_as() {
    local model=$1
    shift
    if [ ! -e board.dtb ]; then
        "${QEMU[@]}" -nic none -display none -machine dumpdtb=dumped.dtb 2>/dev/null
        dtc -q -I dtb -O dtb -o board.dtb dumped.dtb
        fdtput -ts board.dtb / model "$model"
        fdtput -ts board.dtb / compatible "$@"
    fi
    QEMU+=(-dtb board.dtb)
}

u_boot_machine() {
    local u_boot
    u_boot=$(cached "$LAB/recipes/u-boot")
    QEMU=(qemu-system-aarch64 -M virt -cpu cortex-a53 -m 1024 -bios "$u_boot/u-boot.bin")
}

# A board with no profile, and U-Boot in its flash.
board_generic() {
    u_boot_machine
    plug "${@/#card=/sdhci=}"
}

board_rock_pi_4() {
    u_boot_machine
    pose_as "Radxa ROCK Pi 4B" radxa,rockpi4b radxa,rockpi4 rockchip,rk3399
    plug "${@/#card=/sdhci=}"
}

# Hardkernel's U-Boot reads boot.ini from the card, and from nowhere else.
board_odroid_xu4() {
    local card=${1#card=} script
    script=$(read_file "$card" 1 /boot.ini)
    assert_equal "${script%%$'\n'*}" ODROIDXU-UBOOT-CONFIG "the first line of boot.ini"
    read_file "$card" 1 "/$(awk '$4 == "0x40008000" { print $5 }' <<<"$script")" >loaded.kernel
    read_file "$card" 1 "/$(awk '$4 == "0x42000000" { print $5 }' <<<"$script")" >loaded.uinitrd
    dumpimage -T ramdisk -o loaded.initrd loaded.uinitrd >/dev/null # checks both of its CRCs
    QEMU=(qemu-system-arm -M "virt,highmem=off" -cpu cortex-a15 -m 1024)
    pose_as "Hardkernel Odroid XU4" hardkernel,odroid-xu4 samsung,exynos5800
    QEMU+=(-kernel loaded.kernel -initrd loaded.initrd -append "$(sed -n 's/^setenv bootargs "\(.*\)"$/\1/p' <<<"$script")")
    plug "${@/#card=/sdhci=}"
}

# QEMU's own model, whose ROM starts the loader in the card's gap.
board_orange_pi_pc() {
    QEMU=(qemu-system-arm -M orangepi-pc)
    USB_SOCKET=bus=usb-bus.1 plug "${@/#card=/sd=}"
}

# QEMU's own model. The firmware boots the first of the disks that has start.elf and a config.txt.
# Its cores share one thread, and leave the host's other cores to other tests.
board_raspberry_pi_3() {
    # QEMU's drive pads a short reply to the 512 bytes that dwc2 allows, and so overruns the kernel's 96-byte
    # sense buffer. With this quirk the kernel asks for just the 18 bytes that the drive has.
    local arguments="usb-storage.quirks=46f4:0001:b slub_debug=FZP,scsi_sense_cache"
    local disk config initramfs cmdline
    for disk; do
        disk=${disk#*=}
        read_file "$disk" 1 /start.elf >/dev/null 2>&1 && config=$(read_file "$disk" 1 /config.txt 2>/dev/null) && break
    done
    initramfs=$(sed -n 's/^initramfs \([^ ]*\).*/\1/p' <<<"$config" | tail -n 1)
    cmdline=$(sed -n 's/^cmdline=//p' <<<"$config" | tail -n 1)
    read_file "$disk" 1 /kernel8.img >loaded.kernel
    read_file "$disk" 1 "/${initramfs:-initramfs8}" >loaded.initrd
    read_file "$disk" 1 /bcm2710-rpi-3-b-plus.dtb >loaded.dtb
    QEMU=(qemu-system-aarch64 -M raspi3b -accel "tcg,thread=single"
        -kernel loaded.kernel -initrd loaded.initrd -dtb loaded.dtb
        -append "$arguments $(read_file "$disk" 1 "/${cmdline:-cmdline.txt}")")
    USB_SOCKET=port=1 plug "${@/#card=/sd=}" # not behind the slow hub that QEMU would add
}

# A PC, for the lived-in guest. As U-Boot in a ROCK Pi 4's SPI flash does, it boots the first of the disks that has
# an extlinux.conf. What the guest writes to its second serial port is added to acknowledgements.
board_home_server() {
    local disk config
    for disk; do
        disk=${disk#*=}
        config=$(read_file "$disk" 1 /boot/extlinux/extlinux.conf 2>/dev/null) && break
    done
    [ -n "$config" ] || fail "no disk has an extlinux.conf: $*"
    read_file "$disk" 1 "$(awk '$1 == "linux" { print $2; exit }' <<<"$config")" >loaded.kernel
    read_file "$disk" 1 "$(awk '$1 == "initrd" { print $2; exit }' <<<"$config")" >loaded.initrd
    QEMU=("${PC[@]}" -m 1024 -vga none -kernel loaded.kernel -initrd loaded.initrd
        -append "$(sed -n 's/^\s*append //p' <<<"$config" | head -n 1)"
        -chardev "file,id=acknowledgements,path=acknowledgements,append=on"
        -device "isa-serial,index=1,chardev=acknowledgements")
    plug "${@/#card=/sdhci=}" virtio=data.img
}
