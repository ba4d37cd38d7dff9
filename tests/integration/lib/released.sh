# shellcheck shell=bash
# Rebuilds a card and a drive as the first release left them, from tests/formats/released/BOARD/STATE.txt.
# Each of those lists what one run of that release changed, one thing a line:
#   after STATE                         the state that the run began in
#   copy DISK_ID                        the drive becomes a copy of the card
#   ids SIDE NUMBER UUID LABEL
#   text|base64 SIDE NUMBER PATH MODE   the content follows, in lines that start with '|'
#   link SIDE NUMBER PATH TARGET
#   remove SIDE NUMBER PATH
# One line of text stands in for the release's copy of its program.
. "$ROOT/tests/integration/lib/switch.sh"

# The records name the card by its ID.
make_disk() {
    truncate -s "$2" "$1"
    sed '1a label-id: 0x52b018db' | sfdisk -q "$1"
}

# released_board NAME: the board, and card.img as it was before the migration.
released_board() {
    local profile distro
    case $1 in
    root-only) profile=odroid-xu4 distro=hardkernel ADD_DRIVE=add_usb_drive ;;
    tryboot) profile=rpi4 distro=raspios_bullseye ADD_DRIVE=add_usb_drive ;;
    one-shot-order) profile=rpi5 distro=raspios_bookworm ADD_DRIVE=add_nvme_drive ;;
    full-initramfs) profile=rockpi4 distro=armbian ADD_DRIVE=add_nvme_drive ;;
    esac
    make_board "$profile"
    [ "$1" != full-initramfs ] || add_spi_flash 'nvme mmc1 mmc0'
    [ "$1" != one-shot-order ] || echo PCIE_PROBE=1 >>"$(eeprom_settings)"
    make_distro "$distro" card.img
    [ "$1" != one-shot-order ] || mcopy -o -i card.img@@4M - ::config.txt <<<$'auto_initramfs=1\ndtparam=pciex1'
}

# change_file KIND SIDE NUMBER PATH [MODE|TARGET]: the content is in $WORK/.content.
change_file() {
    local top=$WORK/.laid-$2
    if [ "$3" != "$ROOT_NUMBER" ]; then
        if [ "$1" = remove ]; then mdel -i "$2.img@@4M" "::$4"; else mcopy -o -i "$2.img@@4M" .content "::$4"; fi
        return
    fi
    mountpoint -q "$top" || mount_partition "$2.img" "$3" "$top"
    rm -rf "${top:?}$4"
    case $1 in
    link) mkdir -p "$top${4%/*}" && ln -s "$5" "$top$4" ;;
    text | base64) install -D -m "$5" .content "$top$4" ;;
    esac
}

# set_ids SIDE NUMBER UUID LABEL
set_ids() {
    if [ "$2" != "$ROOT_NUMBER" ]; then
        mlabel -i "$1.img@@4M" -N "${3/-/}" "::$4"
    else
        local filesystem
        filesystem="$1.img?offset=$(partition_start "$1.img" "$2")"
        e2fsck -fp "$filesystem" >/dev/null
        tune2fs -U "$3" -L "$4" "$filesystem" >/dev/null
    fi
}

# lay_file FILE
lay_file() {
    local number line words side
    while IFS=: read -r -u 3 number line; do
        read -ra words <<<"$line"
        case ${words[0]} in
        after) lay_file "${1%/*}/${words[1]}.txt" ;;
        copy) cp --sparse=always card.img drive.img && sfdisk -q --no-tell-kernel --disk-id drive.img "0x${words[1]}" ;;
        ids) set_ids "${words[@]:1}" ;;
        *)
            sed -n "1,${number}d; /^|/!q; s/^|//p" "$1" | if [ "${words[0]}" = base64 ]; then base64 -d; else cat; fi >.content
            # The devices that a record names may by now be those of another test, whose disks have the same IDs.
            [[ ${words[3]} != *.json ]] || sed -i 's|/loop\([0-9]\)|/gone\1|g' .content
            # The card's files are made today, and would otherwise look newer than the copy.
            [ -z "${COPIED_JUST_NOW:-}" ] || sed -i -E "s/(\"snapshot_epoch\": ?)[0-9]+/\1$(date +%s)/" .content
            change_file "${words[@]}"
            ;;
        esac
    done 3< <(awk '!/^[|]/ { print NR ":" $0 }' "$1")
    for side in card drive; do
        ! mountpoint -q ".laid-$side" || umount ".laid-$side"
    done
}

attach_released() {
    card=$(attach card.img)
    drive=$(attach drive.img)
    add_card "$card"
    "$ADD_DRIVE" "$drive"
}

# released BOARD STATE: leaves the devices in $card and $drive.
released() {
    released_board "$1"
    lay_file "$ROOT/tests/formats/released/$1/original.txt"
    original=$(boot_digest card.img)
    lay_file "$ROOT/tests/formats/released/$1/$2.txt"
    attach_released
}
