# shellcheck shell=bash
# The fault campaign's board. It plays the firmware, the initramfs and systemd, with other people's tools, and
# asks bootshift nothing about which disk starts.

# A Pi's firmware: sets $LOADER to the disk with the kernel, and $NAMED to the root that it is given.
start_pi_firmware() {
    local order file=cmdline.txt
    order=$(armed_order)
    [ $((order)) != 0 ] || { flash_staged card.img && order=$(eeprom_order); }
    LOADER=card
    if [[ $order != *1 ]] && has_table drive.img && has_file drive.img 1 /config.txt; then
        LOADER=drive
    fi
    if [ "$(armed_tryboot)" = 1 ]; then
        file=$(read_file "$LOADER.img" 1 /tryboot.txt | sed -n 's/^cmdline=//p')
    fi
    NAMED=$(BOOT_FILE=/$file loader_root "$LOADER.img")
}

# Sets $STARTED to the disk whose root is mounted, and $FALLBACK to the initramfs's reason for taking the card's.
choose_root() {
    LOADER=card FALLBACK='' STARTED=card
    if [ "$KERNEL" = zImage ]; then NAMED=$(loader_root card.img); else start_pi_firmware; fi
    read_file "$LOADER.img" 1 "/$KERNEL" | cmp - "tree/boot/$KERNEL"
    names_the_card "$NAMED" && return
    assert_names_root "$NAMED" drive.img
    STARTED=drive
    replay_root drive
    [ -n "$INITRAMFS" ] || return 0
    read_file "$LOADER.img" 1 "/$INITRAMFS" >initramfs
    grep -qa bootshift_choose_root initramfs && has_file drive.img 2 /etc/bootshift/on-trial || return 0
    case $(trial_on drive.img) in
    pending) write_on_root drive /etc/bootshift/on-trial started ;;
    behind) STARTED=card FALLBACK=behind ;;
    *) STARTED=card FALLBACK=no-good-boot ;;
    esac
}

replay_root() {
    local start size device status=0
    locate_partition "$1.img" 2
    device=$(losetup -f --show -o "$start" --sizelimit "$size" "$1.img")
    e2fsck -p "$device" >fsck.log 2>&1 || status=$?
    losetup -d "$device"
    [ "$status" -le 1 ] || fail "the $1's root does not pass the boot's fsck: $(cat fsck.log)"
}

# write_on_root card|drive PATH LINE
write_on_root() {
    mount_partition "$1.img" 2 written
    echo "$3" >"written$2"
    umount written
    wait_until 60 has_no_loop_on "$WORK/$1.img"
}

# As far as the point at which systemd starts.
board_start() {
    local -A devices=([card]=$CARD [drive]=$DRIVE)
    choose_root
    replay_root "$STARTED"
    start_from "${devices[$STARTED]}"
    mkdir -p sysroot/run/systemd/system
    [ -z "$FALLBACK" ] || sys_put run/bootshift/fallback "$FALLBACK"
    if [[ $SCENARIO == *-root-only ]]; then
        board_mounts "$CARD" 1 /media/boot vfat
    else
        board_mounts "${devices[$STARTED]}" 1 /boot vfat
    fi
}

has_unit() { has_file "$STARTED.img" 2 "/etc/systemd/system/$1"; }

# Sets $IS_OLD where the board says that it runs from the disk which it should have left.
board_boot() {
    local status=0
    board_start
    echo "boot: the $STARTED ${FALLBACK:+($FALLBACK)}"
    IS_OLD=
    has_unit multi-user.target.wants/bootshift-first-boot.service || return 0
    on_board verify -J --first-boot >out 2>err </dev/null || status=$?
    [[ $status == [04] ]] || fail "the boot ends with status $status: $(cat out err)"
    ! grep -qE '"stale-(card|drive)"' out || IS_OLD=yes
    [[ $status == 0 || $STARTED == card || -n $IS_OLD ]] || fail "the drive is faulted: $(cat out err)"
}

board_shut_down() {
    has_unit reboot.target.wants/bootshift-shutdown@reboot.service || return 0
    expect 0 on_board catch-up -y --from "$CARD" --at-shutdown reboot
}

# The board starts with its data. If that is on the wrong disk it says so, and the next boot is right. What is then
# written is there after another reboot.
assert_board_goes_on() {
    board_boot
    if [ -n "$IS_OLD" ]; then
        board_boot
        assert_equal "$IS_OLD" '' "whether the old disk starts twice"
    fi
    read_file "$STARTED.img" 2 /payload | cmp - payload
    write_on_root "$STARTED" /since "$SCENARIO"
    board_shut_down
    board_boot
    assert_equal "$(read_file "$STARTED.img" 2 /since)$IS_OLD" "$SCENARIO" "what was written before the reboot"
    read_file "$STARTED.img" 2 /payload | cmp - payload
}
