# shellcheck shell=bash
# The fault campaign for clone --update: whatever happens, the spare ends as yesterday's copy or today's, and gets
# there without the source.

UPDATE_FAULTS=(kill cut source spare flush)

update_campaign_prepare() {
    make_pi_card card.img 140M
    truncate -s 140M drive.img
    expect 0 bootshift clone -y card.img drive.img
    cp --sparse=always card.img yesterday.img
    cp --sparse=always drive.img golden.img
    mount_partition card.img 2 root
    mv root/home/pi root/home/moved
    echo patched | dd of=root/home/moved/photos.bin bs=1M seek=3 conv=notrunc status=none
    head -c 1M /dev/urandom >root/home/new
    rm root/etc/os-release
    echo '# today' >>root/etc/fstab
    umount root
    echo '# today' | mcopy -i card.img@@4M - ::/usercfg.txt
    sim_start card=card.img drive=drive.img
    CARD=$(sim_attach card)
    DRIVE=$(sim_attach drive)
    sim volatile drive
}

# update_campaign_run COMMAND: gives simdisk that command, with PID standing for bootshift's.
update_campaign_run() {
    sim heal
    cp --sparse=always golden.img drive.img
    blockdev --flushbufs "$DRIVE"
    : >sim.log
    STATUS=0
    (
        sim "${1/PID/$BASHPID}"
        exec "$BOOTSHIFT" --state-dir "$WORK/state" clone -y --update "$CARD" "$DRIVE" >out 2>sim/log </dev/null
    ) &
    wait $! 2>/dev/null || STATUS=$?
    wait_until 60 has_no_loop_on "$DRIVE"
}

# update_campaign_trial FAULT lines|requests NUMBER
update_campaign_trial() {
    local day=yesterday.img fired
    local -A actions=([kill]='kill PID' [cut]="cut PID $3" [source]='gone card' [spare]='gone drive' [flush]='no-flush drive')
    echo "trial: update, after-$2 $3 ${actions[$1]}"
    update_campaign_run "after-$2 $3 ${actions[$1]}"
    fired=$(sim_stat fired)
    sim heal
    [[ $STATUS =~ ^(0|1|4|137)$ ]] || fail "exit status $STATUS"
    sim gone card
    [ -n "$(blkid -p -o value -s PTTYPE drive.img || true)" ] || expect 0 bootshift clone -y --update "$DRIVE"
    sim heal
    # As a boot would, but on a copy: the next update must cope without.
    cp --sparse=always drive.img booted.img
    mount_partition booted.img 2 root
    umount root
    ! has_file booted.img 1 /usercfg.txt || day=card.img
    [[ $STATUS != 0 || $day == card.img ]] || fail "it succeeded, and left yesterday's copy"
    assert_pi_copy card.img booted.img
    assert_same_files "$day" booted.img 2
    expect 0 bootshift clone -y --update "$CARD" "$DRIVE"
    assert_same_files card.img drive.img 2
    echo "update $1 $2 $fired $STATUS" >>"${CAMPAIGN_LOG:-/dev/null}"
}

# update_campaign SEED EVERY RANDOM_POINTS: as for campaign.
update_campaign() {
    local step steps requests fault point turn=$1
    update_campaign_prepare
    update_campaign_run heal
    assert_equal "$STATUS" 0 "the status without a fault"
    steps=$(wc -l <sim.log) requests=$(sim_stat requests)
    for ((step = 1; step <= steps; step++)); do
        for fault in "${UPDATE_FAULTS[@]}"; do
            ((++turn % $2)) || update_campaign_trial "$fault" lines "$step"
        done
    done
    for ((point = 0; point < $3; point++)); do
        RANDOM=$(($1 * 1000 + point))
        update_campaign_trial "${UPDATE_FAULTS[point % 5]}" requests $((RANDOM % requests + 1))
    done
}
