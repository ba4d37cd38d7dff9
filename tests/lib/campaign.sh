# shellcheck shell=bash
# The fault campaign: one command, hit by one fault at one point, over and over from the same two disks.

CAMPAIGN_FAULTS=(kill cut pull full flush)

# The board is the scenario's last words. A Pi in full mode has no trial, since it is migrated on another computer.
campaign_make_board() {
    # shellcheck disable=SC2317 # called by make_distro
    tweak_tree() {
        head -c 3M /dev/urandom | tee "$WORK/payload" >"$WORK/tree/root/payload"
        [[ $SCENARIO != *-one-shot-order ]] || echo dtparam=pciex1 >>"$WORK/tree/boot/config.txt"
    }
    local board=rpi4 distro=raspios_bullseye add_drive=add_usb_drive
    export KERNEL=kernel8.img INITRAMFS=''
    case $SCENARIO in
    *-root-only) board=odroid-xu4 distro=hardkernel KERNEL=zImage INITRAMFS=uInitrd ;;
    *-one-shot-order) board=rpi5 distro=raspios_bookworm INITRAMFS=initramfs8 add_drive=add_nvme_drive ;;
    esac
    make_board "$board"
    [ "$board" != rpi5 ] || echo PCIE_PROBE=1 >>"$(eeprom_settings)"
    make_distro "$distro" card.img
    case $SCENARIO in
    *-beside-*) make_shared_drive drive.img 190M 3 <<<$'label: gpt\ndrive.img3 : size=16M' ;;
    *-partition-*) make_shared_drive drive.img 160M 1 <<<$'label: dos\nsize=16M\ntype=7' ;;
    *) truncate -s 160M drive.img ;;
    esac
    [ -z "${KEPT:-}" ] || remember_kept drive.img
    sim_start card=card.img drive=drive.img
    CARD=$(sim_attach card)
    DRIVE=$(sim_attach drive)
    add_card "$CARD"
    "$add_drive" "$DRIVE"
    BOOT_FILES=$(boot_digest card.img)
    case $SCENARIO in
    catch-up-* | *-tryboot | *-one-shot-order) board_start ;;
    esac
}

# campaign_prepare SCENARIO: wipe, or one of migrate, catch-up, first-boot and rollback with one of -full,
# -root-only, -tryboot and -one-shot-order. With -beside or -partition between, the drive has a partition to keep.
campaign_prepare() {
    SCENARIO=$1
    campaign_make_board
    mkdir -p state golden root mailbox
    local target=("$DRIVE")
    [[ $SCENARIO != *-beside-* ]] || target+=(--beside)
    [[ $SCENARIO != *-partition-* ]] || target=("${DRIVE}p2")
    COMMAND=(migrate -y --no-bench --no-catch-up --from "$CARD" "${target[@]}")
    case $SCENARIO in
    catch-up-*)
        defer file_sync stop "$CARD"
        expect 0 on_board migrate -y --no-bench --from "$CARD" "${target[@]}"
        file_sync stop "$CARD"
        mount_partition card.img 2 root
        head -c 1M /dev/urandom | tee -a payload >>root/payload
        echo '# today' >>root/etc/fstab
        umount root
        echo today | mcopy -i card.img@@4M - ::/today
        COMMAND=(catch-up -y --from "$CARD" --at-shutdown reboot)
        ;;
    first-boot-*)
        expect 0 on_board "${COMMAND[@]}"
        board_start
        assert_equal "$STARTED" drive
        COMMAND=(verify --first-boot)
        ;;
    rollback-*)
        expect 0 on_board "${COMMAND[@]}"
        COMMAND=(rollback -y --from "$CARD")
        ;;
    wipe)
        expect 0 bootshift clone -y "$CARD" "$DRIVE"
        COMMAND=(wipe -y "$DRIVE" --backup "$WORK/state/backup.json")
        ;;
    *-beside-* | *-partition-*) ;;
    *) expect 0 bootshift clone -y --no-grow "$CARD" "$DRIVE" ;; # so that there is an old table to lose
    esac
    defer campaign_release_card
    campaign_save golden
    sim volatile card
    sim volatile drive

    : >sim.log
    # A run without a fault shows how many steps and requests there are to aim at.
    campaign_reset
    campaign_run heal
    REQUESTS=$(sim_stat requests)
    assert_equal "$STATUS" 0 "the status without a fault"
    campaign_release_card
}

# campaign_save DIRECTORY: the disks and the board.
campaign_save() {
    rm -rf "$1"
    mkdir "$1"
    cp -a --sparse=always card.img drive.img state sysroot mailbox "$1"
}

campaign_restore() {
    sim heal
    cp --sparse=always "$1"/{card,drive}.img .
    rm -rf state sysroot mailbox
    cp -a "$1"/{state,sysroot,mailbox} .
    partx -u "$DRIVE" 2>/dev/null || true
}

card_is_in_use() { [[ $SCENARIO == migrate-* || $SCENARIO == catch-up-* ]]; }

campaign_reset() {
    campaign_restore golden
    ! card_is_in_use || mount "${CARD}p2" root
    sim heal
}

campaign_release_card() {
    if findmnt "$WORK/root" >/dev/null; then
        umount "$WORK/root"
    fi
}

# campaign_run COMMAND: gives simdisk that command, with PID standing for bootshift's, and leaves the exit status in $STATUS.
campaign_run() {
    STATUS=0
    (
        sim "${1/PID/$BASHPID}"
        exec "$BOOTSHIFT" --state-dir "$WORK/state" --sysroot "$WORK/sysroot" "${COMMAND[@]}" -v >out 2>sim/log </dev/null
    ) &
    wait $! 2>/dev/null || STATUS=$?
}

# After a power cut the kernel replays the journal, and the boot runs fsck: do the same, on the copy `replayed`.
extract_replayed_root() {
    local status=0
    extract_root "$1" replayed
    e2fsck -fp replayed >fsck.log 2>&1 || status=$?
    [ "$status" -le 1 ] || fail "the root of $1 is damaged: $(cat fsck.log)"
}

assert_root_intact() {
    extract_replayed_root "$1"
    # A drive that waits for its catch-up is older, and the boot shows that it does not start.
    [[ $SCENARIO != catch-up-* || $1 == card.img ]] || return 0
    debugfs -R 'cat /payload' replayed 2>/dev/null | cmp - payload
    debugfs -R 'cat /etc/fstab' replayed 2>/dev/null >fstab
    grep -qE "^(PARTUUID=$(partuuid "$1" 2)|UUID=$(fs_tag "$1" 2 UUID))[[:space:]]+/[[:space:]]" fstab || fail "$1 does not mount its own root"
}

# Beside a kept partition there is always a table, and the copy counts once that shows a filesystem for its root.
has_table() {
    [ -n "$(blkid -p -o value -s PTTYPE "$1" || true)" ] && [[ -z ${KEPT:-} || -n $(fs_tag "$1" 2 TYPE 2>/dev/null || true) ]]
}

names_the_card() { [[ $1 == "PARTUUID=$(partuuid card.img 2)" || $1 == "UUID=$(fs_tag card.img 2 UUID)" ]]; }

# A drive with a table is complete, and whichever root the card names is there.
assert_something_boots() {
    local named
    assert_root_intact card.img
    [ -z "${KEPT:-}" ] || assert_kept drive.img
    if has_table drive.img; then
        assert_root_intact drive.img
        [[ $SCENARIO == *-root-only || $SCENARIO == catch-up-* ]] || assert_names_root "$(loader_root drive.img)" drive.img
    fi
    named=$(loader_root card.img)
    if ! names_the_card "$named"; then
        has_table drive.img || fail "the card names $named, and the drive is blank"
        assert_names_root "$named" drive.img
    fi
    if [[ $SCENARIO == *-root-only ]]; then
        read_file card.img 1 /uInitrd >uInitrd
        mkimage -T ramdisk -l uInitrd >/dev/null
    elif has_file card.img 1 /recovery.bin; then
        # The ROM flashes what is staged once recovery.bin is there, so by then the image must be whole.
        assert_equal "$(read_file card.img 1 /pieeprom.upd | sha256sum | cut -c-64)" "$(read_file card.img 1 /pieeprom.sig | head -n 1)" "the staged firmware"
    fi
    read_file card.img 1 "/$KERNEL" | cmp - "tree/boot/$KERNEL"
}

assert_job_done() {
    case $SCENARIO in
    rollback-*) assert_equal "$(boot_digest card.img)" "$BOOT_FILES" "the card's boot files" ;;
    migrate-full | first-boot-tryboot) assert_equal "$(staged_order card.img)" 0xf14 ;;
    first-boot-one-shot-order) assert_equal "$(staged_order card.img)" 0xf416 ;;
    *-root-only) assert_names_root "$(loader_root card.img)" drive.img ;;
    *-tryboot) assert_equal "$(armed_tryboot)" 1 ;;
    *-one-shot-order) assert_equal "$(armed_order)" 0xf16 ;;
    wipe)
        assert_no_table drive.img
        expect 0 bootshift wipe -y "$DRIVE" --restore state/backup.json
        cmp drive.img golden/drive.img
        ;;
    esac
    [[ $SCENARIO != catch-up-* ]] || read_file drive.img 2 /payload | cmp - payload
}

has_only_its_own_loops() { has_no_loop_on "$CARD" && has_no_loop_on "$DRIVE"; }

# The card is not mounted now, as on another computer. If its journal was torn or has recorded an error, bootshift
# may ask for the fsck that a boot would have made.
run_again() {
    on_board "${COMMAND[@]}" >out 2>err </dev/null && return
    assert_said 'Run fsck on it'
    [[ $(ext_field card.img 2 'Filesystem state') == *errors ]] ||
        assert_contains "$(ext_field card.img 2 'Filesystem features')" needs_recovery
    e2fsck -p "${CARD}p2" || [ $? = 1 ]
    expect 0 on_board "${COMMAND[@]}"
}

# A cut that comes after the catch-up's last write looks like a power cycle of a trial that hung. After any
# other fault, the move must be taken up again.
assert_cut_ended_the_trial() {
    local disk
    [[ $1 == cut && $SCENARIO == *-tryboot ]] || fail "the move was not taken up again"
    for disk in wreck/{card,drive}.img; do
        extract_replayed_root "$disk"
        debugfs -R 'cat /var/lib/bootshift/migration.json' replayed 2>/dev/null | jq -e .expects_drive >/dev/null ||
            fail "the move was not taken up again, though $disk shows an unfinished catch-up"
    done
    assert_contains "$(read_file card.img 2 /var/lib/bootshift/message)" 'the board did not start from the drive'
    echo 'the cut came after the catch-up'
}

# campaign_trial FAULT lines|requests NUMBER SEED
campaign_trial() {
    local victim=drive action fired
    [[ $SCENARIO != rollback-* && ($SCENARIO == wipe || $(($4 % 3)) != 0) ]] || victim=card
    case $1 in
    kill) action="kill PID" ;;
    cut) action="cut PID $4" ;;
    pull) action="gone $victim" ;;
    full) action="full $victim" ;;
    flush) action="no-flush $victim" ;;
    esac
    echo "trial: $SCENARIO, after-$2 $3 $action"
    : >sim.log
    campaign_reset
    campaign_run "after-$2 $3 $action"
    wait_until 60 has_only_its_own_loops
    if card_is_in_use && [ "$1" != cut ] && { [ "$1" = kill ] || [ "$victim" = drive ]; }; then
        assert_thawed root
    fi
    fired=$(sim_stat fired)
    campaign_release_card
    sim heal
    tail -n 5 sim.log
    case $STATUS in
    0) [ "$SCENARIO" = wipe ] || assert_job_done ;; # then the fault must have missed
    1 | 3 | 4 | 137) ;;
    *) fail "exit status $STATUS" ;;
    esac
    assert_something_boots

    # The owner may reboot, or run the command again: both are tried from the same wreck.
    campaign_save wreck
    [ "$1" != cut ] || rm -f mailbox/8*
    assert_board_goes_on
    [[ $SCENARIO != catch-up-* || $STARTED == drive ]] || assert_cut_ended_the_trial "$1"
    [ -z "${KEPT:-}" ] || assert_kept drive.img
    campaign_restore wreck
    run_again
    assert_something_boots
    assert_job_done
    echo "$SCENARIO $1 $2 $fired $STATUS" >>"${CAMPAIGN_LOG:-/dev/null}"
}

# campaign SCENARIO SEED EVERY RANDOM_POINTS: of all pairs of a step and a fault, one in EVERY is tried.
campaign() {
    local seed=$2 step fault point turn=$2 announced
    campaign_prepare "$1"
    announced=$(grep -nE '^([^ ]|  (apply|revert): )' sim.log | cut -d: -f1)
    [ -n "$announced" ] || fail "$1 announces no steps"
    for step in $announced; do
        for fault in "${CAMPAIGN_FAULTS[@]}"; do
            ((++turn % $3)) || campaign_trial "$fault" lines "$step" $((turn / $3))
        done
    done
    for ((point = 0; point < $4; point++)); do
        RANDOM=$((seed * 1000 + point))
        campaign_trial "${CAMPAIGN_FAULTS[(point + turn) % 5]}" requests $((RANDOM % REQUESTS + 1)) "$RANDOM"
    done
}
