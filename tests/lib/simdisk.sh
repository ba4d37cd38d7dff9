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
