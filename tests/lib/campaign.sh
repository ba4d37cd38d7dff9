# shellcheck shell=bash
# The fault campaign: one command, hit by one fault at one point, over and over from the same two disks.

CAMPAIGN_FAULTS=(kill cut pull full flush)

# campaign_prepare SCENARIO: migrate-full, migrate-root-only, rollback-full, rollback-root-only or wipe.
campaign_prepare() {
    SCENARIO=$1
    # shellcheck disable=SC2317 # called by make_distro
    tweak_tree() { head -c 3M /dev/urandom | tee "$WORK/payload" >"$WORK/tree/root/payload"; }
    case $SCENARIO in
    *-root-only) make_board odroid-xu4 && make_distro hardkernel card.img ;;
    *) make_board rpi4 && make_distro raspios_bullseye card.img ;;
    esac
    truncate -s 160M drive.img
    sim_start card=card.img drive=drive.img
    CARD=$(sim_attach card)
    DRIVE=$(sim_attach drive)
    add_card "$CARD"
    add_usb_drive "$DRIVE"
    BOOT_FILES=$(boot_digest card.img)
    COMMAND=(migrate -y --no-bench --from "$CARD" "$DRIVE")
    case $SCENARIO in
    rollback-*)
        expect 0 on_board "${COMMAND[@]}"
        COMMAND=(rollback -y --from "$CARD")
        ;;
    wipe)
        expect 0 bootshift clone -y "$CARD" "$DRIVE"
        COMMAND=(wipe -y "$DRIVE" --backup "$WORK/state/backup.json")
        ;;
    *) expect 0 bootshift clone -y --no-grow "$CARD" "$DRIVE" ;; # so that there is an old table to lose
    esac
    mkdir -p state golden root
    defer campaign_release_card
    cp -a card.img drive.img state golden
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

campaign_reset() {
    local disk
    sim heal
    for disk in card drive; do
        cp --sparse=always "golden/$disk.img" "$disk.img"
    done
    rm -rf state mailbox
    cp -a golden/state state
    partx -u "$DRIVE" 2>/dev/null || true
    if [[ $SCENARIO == migrate-* ]]; then
        mount "${CARD}p2" root
    fi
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

# After a power cut the kernel replays the journal, and the boot runs fsck: do the same, on a copy.
assert_root_intact() {
    local status=0
    extract_root "$1" replayed
    e2fsck -fp replayed >fsck.log 2>&1 || status=$?
    [ "$status" -le 1 ] || fail "the root of $1 is damaged: $(cat fsck.log)"
    debugfs -R 'cat /payload' replayed 2>/dev/null | cmp - payload
    debugfs -R 'cat /etc/fstab' replayed 2>/dev/null >fstab
    grep -qE "^(PARTUUID=$(partuuid "$1" 2)|UUID=$(fs_tag "$1" 2 UUID))[[:space:]]+/[[:space:]]" fstab || fail "$1 does not mount its own root"
}

has_table() { [ -n "$(blkid -p -o value -s PTTYPE "$1" || true)" ]; }

# A drive with a table is complete, and whichever root the card names is there.
assert_something_boots() {
    local named file
    assert_root_intact card.img
    if has_table drive.img; then
        assert_root_intact drive.img
        [[ $SCENARIO == *-root-only ]] || assert_names_root "$(loader_root drive.img)" drive.img
    fi
    named=$(loader_root card.img)
    if [ "$named" != "PARTUUID=$(partuuid card.img 2)" ] && [ "$named" != "UUID=$(fs_tag card.img 2 UUID)" ]; then
        has_table drive.img || fail "the card names $named, and the drive is blank"
        assert_names_root "$named" drive.img
    fi
    if [[ $SCENARIO == *-root-only ]]; then
        read_file card.img 1 /uInitrd >uInitrd
        mkimage -T ramdisk -l uInitrd >/dev/null
        file=zImage
    else
        # The ROM flashes what is staged once recovery.bin is there, so by then the image must be whole.
        if has_file card.img 1 /recovery.bin; then
            assert_equal "$(read_file card.img 1 /pieeprom.upd | sha256sum | cut -c-64)" "$(read_file card.img 1 /pieeprom.sig | head -n 1)" "the staged firmware"
        fi
        file=kernel8.img
    fi
    read_file card.img 1 "/$file" | cmp - "tree/boot/$file"
}

assert_job_done() {
    case $SCENARIO in
    migrate-full) assert_equal "$(staged_order card.img)" 0xf14 ;;
    migrate-root-only) assert_names_root "$(loader_root card.img)" drive.img ;;
    rollback-*) assert_equal "$(boot_digest card.img)" "$BOOT_FILES" "the card's boot files" ;;
    wipe)
        assert_no_table drive.img
        expect 0 bootshift wipe -y "$DRIVE" --restore state/backup.json
        cmp drive.img golden/drive.img
        ;;
    esac
}

has_only_its_own_loops() { has_no_loop_on "$CARD" && has_no_loop_on "$DRIVE"; }

# The card is not mounted now, as on another computer. If its journal was torn, bootshift may ask for the
# replay that a boot would have made.
run_again() {
    on_board "${COMMAND[@]}" >out 2>err </dev/null && return
    assert_said 'Run fsck on it'
    assert_contains "$(ext_field card.img 2 'Filesystem features')" needs_recovery
    e2fsck -p "${CARD}p2" || [ $? = 1 ]
    expect 0 on_board "${COMMAND[@]}"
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
    if [[ $SCENARIO == migrate-* && $1 != cut ]] && { [ "$1" = kill ] || [ "$victim" = drive ]; }; then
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

    run_again
    assert_something_boots
    assert_job_done
    echo "$SCENARIO $1 $2 $fired $STATUS" >>"${CAMPAIGN_LOG:-/dev/null}"
}

# campaign SCENARIO SEED quick|long RANDOM_POINTS: the long form tries every fault at every step, the quick one
# a single fault at each.
campaign() {
    local seed=$2 step fault point turn=$2 announced
    campaign_prepare "$1"
    announced=$(grep -vn '^  ' sim.log | cut -d: -f1)
    [ -n "$announced" ] || fail "$1 announces no steps"
    for step in $announced; do
        for fault in "${CAMPAIGN_FAULTS[@]}"; do
            [ "$3" = long ] || [ "$fault" = "${CAMPAIGN_FAULTS[(step + seed) % 5]}" ] || continue
            campaign_trial "$fault" lines "$step" $((turn++))
        done
    done
    for ((point = 0; point < $4; point++)); do
        RANDOM=$((seed * 1000 + point))
        campaign_trial "${CAMPAIGN_FAULTS[point % 5]}" requests $((RANDOM % REQUESTS + 1)) "$RANDOM"
    done
}
