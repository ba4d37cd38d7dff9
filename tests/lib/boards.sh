# shellcheck shell=bash
# Stand-ins for boards: a /sys tree in $WORK/sysroot, for --sysroot, and the vendor's tools on PATH.
# make_board PROFILE comes first. Drives take a kernel name or a node, so a loop device can play one.

sysroot() { echo "$WORK/sysroot"; }

# bootshift, on that board.
on_board() { bootshift --sysroot "$WORK/sysroot" "$@"; }

# sys_put PATH VALUE
sys_put() {
    mkdir -p "$(dirname "$WORK/sysroot/$1")"
    echo "$2" >"$WORK/sysroot/$1"
}

# sys_link PATH DESTINATION: a relative link, as the kernel makes them.
sys_link() {
    mkdir -p "$(dirname "$WORK/sysroot/$1")" "$WORK/sysroot/$2"
    ln -sfnr "$WORK/sysroot/$2" "$WORK/sysroot/$1"
}

# dt_strings PROPERTY STRING...
dt_strings() {
    local path=$WORK/sysroot/sys/firmware/devicetree/base/$1
    shift
    mkdir -p "$(dirname "$path")"
    printf '%s\0' "$@" >"$path"
}

# dt_number PROPERTY NUMBER
dt_number() {
    dt_strings "$1" ''
    printf '%b' "$(printf '%08x' "$2" | sed 's/../\\x&/g')" >"$WORK/sysroot/sys/firmware/devicetree/base/$1"
}

# identify MODEL COMPATIBLE...
identify() {
    dt_strings model "$1"
    shift
    dt_strings compatible "$@"
}

# make_board PROFILE
make_board() {
    rm -rf "$WORK/sysroot" "$WORK/mailbox"
    mkdir -p "$WORK"/sysroot/{sys/block,proc/self,dev}
    : >"$WORK/sysroot/proc/self/mountinfo"
    sys_put proc/sys/kernel/osrelease 6.6.31+rpt-rpi-v8
    sys_put sys/devices/system/cpu/cpufreq/policy0/scaling_cur_freq 1500000
    sys_put sys/devices/system/cpu/cpufreq/policy0/scaling_governor ondemand
    case $1 in
    rpi4) identify 'Raspberry Pi 4 Model B Rev 1.4' raspberrypi,4-model-b brcm,bcm2711 ;;
    rpi-cm4) identify 'Raspberry Pi Compute Module 4 Rev 1.0' raspberrypi,4-compute-module brcm,bcm2711 ;;
    rpi5) identify 'Raspberry Pi 5 Model B Rev 1.0' raspberrypi,5-model-b brcm,bcm2712 ;;
    rpi3-plus) identify 'Raspberry Pi 3 Model B Plus Rev 1.3' raspberrypi,3-model-b-plus brcm,bcm2837 ;;
    rpi3) identify 'Raspberry Pi 3 Model B Rev 1.2' raspberrypi,3-model-b brcm,bcm2837 ;;
    rpi-zero) identify 'Raspberry Pi Zero W Rev 1.1' raspberrypi,model-zero-w brcm,bcm2835 ;;
    rockpi4) identify 'Radxa ROCK Pi 4B' radxa,rockpi4b radxa,rockpi4 rockchip,rk3399 ;;
    rock-4c-plus) identify 'Radxa ROCK 4C+' radxa,rock-4c-plus rockchip,rk3399 ;;
    rockpro64) identify 'Pine64 RockPro64 v2.1' pine64,rockpro64-v2.1 pine64,rockpro64 rockchip,rk3399 ;;
    rock5b) identify 'Radxa ROCK 5B' radxa,rock-5b rockchip,rk3588 ;;
    orangepi5) identify 'Xunlong Orange Pi 5' xunlong,orangepi-5 rockchip,rk3588s ;;
    odroid-m1) identify 'Hardkernel ODROID-M1' hardkernel,odroid-m1 rockchip,rk3568 ;;
    odroid-n2) identify 'Hardkernel ODROID-N2Plus' hardkernel,odroid-n2-plus amlogic,s922x amlogic,g12b ;;
    odroid-xu4) identify 'Hardkernel Odroid XU4' hardkernel,odroid-xu4 samsung,exynos5800 samsung,exynos5 ;;
    cubietruck) identify 'Cubietech Cubietruck' cubietech,cubietruck allwinner,sun7i-a20 ;;
    orangepi-pc) identify 'Xunlong Orange Pi PC' xunlong,orangepi-pc allwinner,sun8i-h3 ;;
    generic) identify 'Acme Anvil' acme,anvil ;;
    *) fail "no stand-in for board $1" ;;
    esac
    case $1 in
    rpi4 | rpi-cm4) make_eeprom 2711 0xf41 ;;
    rpi5) make_eeprom 2712 0xf461 && set_supply 5000 ;;
    esac
    case $1 in
    rpi-cm4 | rpi5) add_pcie_driver brcm-pcie ;;
    rockpi4 | rockpro64) add_pcie_driver rockchip-pcie ;;
    rock5b | orangepi5 | odroid-m1) add_pcie_driver rockchip-dw-pcie ;;
    esac
    case $1 in
    rpi*) add_vendor_tools && set_throttled 0 ;;
    esac
}

add_pcie_driver() { mkdir -p "$WORK"/sysroot/sys/bus/{pci/drivers/nvme,"platform/drivers/$1"}; }

# add_block NAME DEVICE_DIRECTORY MAJOR_MINOR: with the size and partitions of the real device of that name, if a loop.
add_block() {
    local name=$1 block=$2/block/$1 partition attribute
    sys_link "sys/block/$name" "$block"
    sys_link "$block/device" "$2"
    sys_put "$block/dev" "$3"
    sys_put "$block/size" 937703088
    sys_put "$block/queue/logical_block_size" 512
    sys_put "$block/queue/discard_max_bytes" 0
    [[ $name == loop* ]] || return 0
    for attribute in dev size queue/logical_block_size; do
        sys_put "$block/$attribute" "$(cat "/sys/block/$name/$attribute")"
    done
    for partition in "/sys/block/$name/$name"p*; do
        [ -e "$partition" ] || continue
        for attribute in dev size start partition; do
            sys_put "$block/${partition##*/}/$attribute" "$(cat "$partition/$attribute")"
        done
    done
}

# add_card DEVICE [SD|MMC]
add_card() {
    local name=${1##*/}
    local device=sys/devices/platform/$name.mmc/mmc_host/mmc0/mmc0:aaaa
    add_block "$name" "$device" 179:0
    [[ $name == loop* ]] || sys_put "sys/block/$name/size" 124735488
    sys_put "$device/type" "${2:-SD}"
    sys_put "$device/name" SC64G
    sys_put "$device/serial" 0x5ec2e7ca
    sys_link "$device/driver" sys/bus/mmc/drivers/mmcblk
}

# add_usb_drive DEVICE [MBPS [DRIVER [VID:PID [CONTROLLER]]]]
add_usb_drive() {
    local name=${1##*/} bridge=${4:-04e8:4001}
    local port=sys/devices/platform/$name.${5:-xhci}/usb2/2-1
    local device=$port/2-1:1.0/host0/target0:0:0/0:0:0:0
    add_block "$name" "$device" 8:0
    sys_put "$port/idVendor" "${bridge%:*}"
    sys_put "$port/idProduct" "${bridge#*:}"
    sys_put "$port/speed" "${2:-5000}"
    sys_put "$port/serial" "S5SECRET$name"
    sys_put "$device/vendor" 'Samsung '
    sys_put "$device/model" 'PSSD T7         '
    sys_link "$port/2-1:1.0/driver" "sys/bus/usb/drivers/${3:-uas}"
    sys_link "$device/driver" sys/bus/scsi/drivers/sd
}

# add_nvme_drive DEVICE [SPEED [LANES]]
add_nvme_drive() {
    local name=${1##*/}
    local slot=sys/devices/platform/$name.pcie/pci0000:00/0000:00:00.0/0000:01:00.0
    add_block "$name" "$slot/nvme/nvme0" 259:0
    sys_put "sys/block/$name/queue/discard_max_bytes" 2199023255040
    sys_put "$slot/class" 0x010802
    sys_put "$slot/vendor" 0x8086
    sys_put "$slot/current_link_speed" "${2:-5.0 GT/s PCIe}"
    sys_put "$slot/current_link_width" "${3:-4}"
    sys_put "$slot/max_link_speed" '8.0 GT/s PCIe'
    sys_put "$slot/max_link_width" 4
    sys_put "$slot/nvme/nvme0/model" 'INTEL SSDPEKNW010T8'
    sys_put "$slot/nvme/nvme0/serial" "BTSECRET$name"
    sys_link "$slot/driver" sys/bus/pci/drivers/nvme
}

add_sata_drive() {
    local device=sys/devices/platform/sata/ata1/host1/target1:0:0/1:0:0:0
    add_block "${1##*/}" "$device" 8:16
    sys_put "$device/model" 'Samsung SSD 850'
}

# board_mounts DEVICE NUMBER MOUNT_POINT [TYPE]: that board has this partition mounted there.
board_mounts() {
    local disk=${1##*/} separator='' number
    [[ $disk != *[0-9] ]] || separator=p
    local partition=sys/block/$disk/$disk$separator$2
    if [ ! -e "$WORK/sysroot/$partition" ]; then
        number=$(cat "$WORK/sysroot/sys/block/$disk/dev")
        # The minors after a loop device's are those of other loop devices.
        [[ $disk != loop* ]] || number=1007:$((${number#*:} * 16))
        sys_put "$partition/dev" "${number%:*}:$((${number#*:} + $2))"
        sys_put "$partition/partition" "$2"
    fi
    echo "$((20 + $(wc -l <"$WORK/sysroot/proc/self/mountinfo"))) 1 $(cat "$WORK/sysroot/$partition/dev") / $3" \
        "rw - ${4:-ext4} /dev/${partition##*/} rw" >>"$WORK/sysroot/proc/self/mountinfo"
}

# write_loader FILE BOOT_TARGETS: what bootshift looks for in a U-Boot.
write_loader() {
    { head -c 600000 /dev/zero && printf '%s\0' 'U-Boot 2023.01' bootdelay=2 "boot_targets=$2" ''; } >"$1"
}

# add_spi_flash [BOOT_TARGETS]: blank without them.
add_spi_flash() {
    sys_put sys/class/mtd/mtd0/type nor
    head -c 65536 /dev/zero | tr '\0' '\377' >"$WORK/sysroot/dev/mtd0"
    [ -z "${1:-}" ] || write_loader "$WORK/sysroot/dev/mtd0" "$1"
}

# set_throttled FLAGS: in hexadecimal, as the firmware gives them.
set_throttled() {
    local firmware=sys/devices/platform/soc/soc:firmware
    sys_put "$firmware/get_throttled" "$1"
    sys_link sys/class/hwmon/hwmon1 "$firmware/raspberrypi-hwmon/hwmon/hwmon1"
    sys_link "$firmware/raspberrypi-hwmon/hwmon/hwmon1/device" "$firmware/raspberrypi-hwmon"
    sys_put sys/class/hwmon/hwmon1/in0_lcrit_alarm $((0x$1 & 1))
}

# set_supply MILLIAMPS [USB_MAX_CURRENT_ENABLE]
set_supply() {
    dt_number chosen/power/max_current "$1"
    dt_number chosen/power/usb_max_current_enable "${2:-0}"
}

# The stand-in for an EEPROM image: its version in the first 64 bytes, then 4096 for the settings.
# add_eeprom_release CHANNEL DATE
add_eeprom_release() {
    local folder
    folder=$(echo "$WORK"/sysroot/lib/firmware/raspberrypi/bootloader-271?)/$1
    mkdir -p "$folder"
    printf '%-63s\n[all]\nBOOT_UART=0\n' "BUILD_TIMESTAMP=$(date -ud "$2 12:00" +%s)" >"$folder/pieeprom-$2.bin"
    truncate -s 4160 "$folder/pieeprom-$2.bin"
    echo "the flasher of $1" >"$folder/recovery.bin"
}

set_bootloader_date() { dt_number chosen/bootloader/build-timestamp "$(date -ud "$1 12:00" +%s)"; }

# The running bootloader's settings are in this file.
eeprom_settings() { echo "$WORK/sysroot/sys/bus/nvmem/devices/rmem0/nvmem"; }
eeprom_order() { sed -n 's/^BOOT_ORDER=//p' "$(eeprom_settings)"; }

# make_eeprom CHIP BOOT_ORDER
make_eeprom() {
    mkdir -p "$WORK/sysroot/lib/firmware/raspberrypi/bootloader-$1"
    sys_put etc/default/rpi-eeprom-update 'FIRMWARE_RELEASE_STATUS="default"'
    add_eeprom_release default 2025-05-08
    add_eeprom_release default 2025-11-05
    set_bootloader_date 2025-05-08
    dt_number chosen/bootloader/capabilities 127
    dt_number chosen/bootloader/update-timestamp 1750000000
    dt_number chosen/bootloader/boot-mode 1
    dt_strings aliases/blconfig /reserved-memory/nvram@0
    sys_link sys/bus/nvmem/devices/rmem0/of_node sys/firmware/devicetree/base/reserved-memory/nvram@0
    printf '%s\n' '[all]' BOOT_UART=0 WAKE_ON_GPIO=1 "BOOT_ORDER=$2" >"$(eeprom_settings)"
}

add_vendor_tools() {
    [[ $PATH == "$ROOT/tests/stand-ins:"* ]] || PATH=$ROOT/tests/stand-ins:$PATH
    export WORK
}

# staged_settings DISK [NUMBER]: of the update on its boot partition; nothing if there is none.
staged_settings() {
    has_file "$1" "${2:-1}" /recovery.bin || return 0
    read_file "$1" "${2:-1}" /pieeprom.upd | tail -c +65 | tr -d '\0'
}

staged_order() { staged_settings "$@" | sed -n 's/^BOOT_ORDER=//p'; }

# flash_staged DISK [NUMBER]: what the ROM and recovery.bin do at the next boot.
flash_staged() {
    local number=${2:-1}
    [ -n "$(staged_settings "$@")" ] || return 0
    read_file "$1" "$number" /pieeprom.upd >"$WORK/.upd"
    read_file "$1" "$number" /pieeprom.sig >"$WORK/.sig"
    assert_equal "$(head -n 1 "$WORK/.sig")" "$(sha256sum <"$WORK/.upd" | cut -c -64)" "the update's signature"
    staged_settings "$@" >"$(eeprom_settings)"
    dt_number chosen/bootloader/build-timestamp "$(head -c 64 "$WORK/.upd" | tr -dc 0-9)"
    dt_number chosen/bootloader/update-timestamp "$(sed -n 's/^ts: //p' "$WORK/.sig")"
    mren -i "$1@@$(partition_start "$1" "$number")" ::recovery.bin ::RECOVERY.000
}

# What the stand-in for vcmailbox was last given: 0 if nothing.
armed_tryboot() { echo $(($(cat "$WORK/mailbox/8064" 2>/dev/null || echo 0))); }
armed_order() { cat "$WORK/mailbox/808b" 2>/dev/null || echo 0x0; }

# A kernel without the firmware's mailbox, such as Debian's.
remove_mailbox() { mkdir -p "$WORK/mailbox" && touch "$WORK/mailbox/absent"; }

# add_saved_environment FILE OFFSET VARIABLE...: 32 KiB with a valid CRC, as U-Boot's saveenv writes it.
add_saved_environment() {
    printf '%s\n' "${@:3}" | mkenvimage -s 32768 -o "$WORK/.env" -
    dd if="$WORK/.env" of="$1" seek="$2" oflag=seek_bytes conv=notrunc status=none
}
