#!/bin/bash
# Sets `bootshift bench` beside fio and hdparm on the simulated card and SSD, and prints a Markdown table.
# Needs root, `make all test-tools`, an idle machine and about four minutes.
# Exits 1 if a figure is off by more than its target.
# shellcheck source=scripts/lib/workbench.sh
. "$(dirname "$0")/../lib/workbench.sh"
# Both tools and the simulation wake sooner at real-time priority, where the kernel grants it.
chrt --rr --pid 5 $$ 2>/dev/null || true

# The tools take short turns, and the median pair is shown, so that a busy moment of the host hits both alike.
# The SSD gets more turns: its requests are short enough to feel the scheduler.
declare -A FIO_TURNS=([card]=5 [ssd]=9) HDPARM_TURNS=([card]=1 [ssd]=3)
TURN_MS=400
AREA=8M

# name, fio's rw, block, depth: written out here, so that a mistake in suites/crystal.ini shows.
JOBS=(seq-read:read:1m:1 seq-write:write:1m:1 rand-read-512k:randread:512k:1 rand-write-512k:randwrite:512k:1
    rand-read-4k:randread:4k:1 rand-write-4k:randwrite:4k:1
    rand-read-4k-qd32:randread:4k:32 rand-write-4k-qd32:randwrite:4k:32)

# sections SUITE NAME...: those sections of a built-in suite.
sections() {
    local suite=$1
    shift
    awk -v wanted=" $* " '/^\[/ { keep = index(wanted, " " substr($0, 2, length($0) - 2) " ") } keep' \
        "$ROOT/suites/$suite.ini"
}

# Each of these prints bytes a second.
run_bootshift() {
    bootshift bench --json --quiet --suite ./one.ini "$@" | jq -e '.runs[0].tests[0].bytes_per_second'
}

run_fio() {
    fio --output-format=json --name=job --filename="$1/fio.data" --size=$AREA --ioengine=libaio --direct=1 \
        --time_based --runtime=${TURN_MS}ms --rw="$2" --bs="$3" --iodepth="$4" |
        jq -e '.jobs[0] | .read.bw_bytes + .write.bw_bytes'
}

run_hdparm() {
    hdparm -t "$@" 2>/dev/null | awk '/MB\/sec/ { printf "%.0f\n", $(NF - 1) * 1048576 }'
}

# row MEDIUM TEST PEER TARGET_PERCENT: from the lines of "ours theirs" in the file pairs.
row() {
    awk '{ print $1 / $2, $1, $2 }' pairs | sort -g |
        awk -v medium="$1" -v test="$2" -v peer="$3" -v target="$4" '{ pairs[NR] = $0 } END {
            split(pairs[int((NR + 1) / 2)], median)
            off = (median[1] - 1) * 100
            missed = off > target || off < -target
            printf "| %s | %s | %.1f | %s | %.1f | %+.1f%% | %d%%%s |\n", medium, test, median[2] / 1e6, peer,
                median[3] / 1e6, off, target, missed ? ", missed" : ""
            exit missed
        }' || missed=1
}

against_fio() {
    local medium=$1 name mode block depth turn ours theirs
    IFS=: read -r name mode block depth <<<"$2"
    { sections crystal "$name" && printf '%s\n' 'count = unlimited' "seconds = ${TURN_MS}e-3"; } >one.ini
    for ((turn = 0; turn < FIO_TURNS[$medium]; turn++)); do
        ours=$(run_bootshift "$medium" --size $AREA)
        theirs=$(run_fio "$medium" "$mode" "$block" "$depth")
        echo "$ours $theirs"
    done >pairs
    row "$medium" "$name" fio 5
}

# against_hdparm MEDIUM DEVICE TEST [--direct]
against_hdparm() {
    local medium=$1 device=$2 name=$3 turn ours theirs
    shift 3
    sections hdparm suite "$name" >one.ini
    for ((turn = 0; turn < HDPARM_TURNS[$medium]; turn++)); do
        ours=$(run_bootshift "$device")
        theirs=$(run_hdparm "$@" "$device")
        echo "$ours $theirs"
    done >pairs
    row "$medium" "$name" "hdparm -t${1:+ $1}" 10
}

truncate -s 2G card.img ssd.img
sim_start card=card.img ssd=ssd.img
missed=0
echo '| medium | test | bootshift, MB/s | peer | peer, MB/s | difference | target |'
echo '|---|---|--:|---|--:|--:|--:|'
for medium in card ssd; do
    device=$(sim_attach $medium)
    mke2fs -q -t ext4 -E nodiscard,lazy_itable_init=0,lazy_journal_init=0 -N 1024 "$device"
    mount_at "$device" $medium
    dd if=/dev/urandom of=$medium/fio.data bs=$AREA count=1 iflag=fullblock conv=fsync status=none
    sim_time $medium $medium
    for job in "${JOBS[@]}"; do
        against_fio $medium "$job"
    done
    against_hdparm $medium "$device" buffered-read
    against_hdparm $medium "$device" direct-read --direct
done
[ -z "${KEPT:-}" ] || touch "$KEPT/finished"
exit "$missed"
