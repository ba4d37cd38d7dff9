# shellcheck shell=bash
# Loop devices with the timing and the faults of real media. The commands are in tests/tools/simdisk.c.

# sim_start NAME=IMAGE...
sim_start() {
    mkdir -p "$WORK/sim"
    "$BUILD/tests/tools/simdisk" "$WORK/sim" "$@" >/dev/null 2>>"$WORK/sim.log" &
    defer sim_stop
    wait_until 10 test -e "$WORK/sim/control"
}

sim_stop() {
    local attempt
    for ((attempt = 0; attempt < 100; attempt++)); do
        umount "$WORK/sim" 2>/dev/null && return
        mountpoint -q "$WORK/sim" || return 0
        sleep 0.1
    done
    return 1
}

sim() { echo "$*" >"$WORK/sim/control"; }
sim_stat() { awk -v name="$1" '$1 == name { print $2 }' "$WORK/sim/stats"; }

# sim_time NAME card|fast-card|emmc|ssd|nvme|instant
sim_time() {
    case $2 in
    card) sim timing "$1" 230 45 850 23 ;;
    fast-card) sim timing "$1" 150 90 600 45 ;;
    emmc) sim timing "$1" 150 155 300 46 ;;
    ssd) sim timing "$1" 120 320 100 260 ;;
    nvme) sim timing "$1" 30 800 30 800 ;;
    instant) sim timing "$1" 0 0 0 0 ;;
    *) fail "no such medium: $2" ;;
    esac
}

# sim_attach NAME [card|emmc|ssd]: prints its loop device.
sim_attach() {
    local device
    device=$(attach "$WORK/sim/$1" --direct-io=on)
    blockdev --setra 256 "$device"
    sim_time "$1" "${2:-instant}"
    echo "$device"
}

# sim_pair: sets $CARD and $DRIVE, over card.img and drive.img.
sim_pair() {
    sim_start card=card.img drive=drive.img
    CARD=$(sim_attach card)
    DRIVE=$(sim_attach drive)
}

# pull_drive_at STEP: updates $DRIVE from $CARD, and pulls it as that step begins, which must leave it no table.
pull_drive_at() {
    local line
    cp --sparse=always drive.img rehearsed.img
    expect 0 bootshift clone -y --update "$CARD" rehearsed.img
    line=$(grep -n -m 1 "^$1" err | cut -d: -f1)
    sim heal
    sim after-lines "$line" gone drive
    bootshift clone -y --update "$CARD" "$DRIVE" 2>sim/log >/dev/null && fail "the drive was pulled, yet the update succeeded"
    sim heal
    assert_no_table "$DRIVE"
}
