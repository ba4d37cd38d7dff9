#!/bin/bash
# Sets `bootshift bench` beside fio and hdparm on the simulated card and SSD, and prints a Markdown table.
# Needs root, `make all test-tools`, and about four minutes. Exits 1 if a figure is off by more than its target.
set -eEu -o pipefail
shopt -s inherit_errexit
ROOT=$(cd "$(dirname "$0")/../.." && pwd)
BUILD=$(cd "$ROOT" && realpath -m "${BUILD:-build}")
BOOTSHIFT=${BOOTSHIFT:-$BUILD/bootshift}
export PATH=$PATH:/usr/sbin:/sbin LC_ALL=C
for library in harness disks simdisk; do
    # shellcheck source=/dev/null
    . "$ROOT/tests/lib/$library.sh"
done
WORK=$(mktemp -d "${TMPDIR:-/var/tmp}/bootshift-accuracy.XXXXXX")
trap 'cd /; run_deferred; rm -rf --one-file-system "$WORK"' EXIT
cd "$WORK"

# The tools take turns, and each figure is a median, so that a busy moment of the host hits both alike.
ROUNDS=${ROUNDS:-3}
JOB_SECONDS=1
AREA=32M

# name, fio's rw, block, depth: written out here, so that a mistake in suites/crystal.ini shows.
JOBS=(seq-read:read:1m:1 seq-write:write:1m:1 rand-read-512k:randread:512k:1 rand-write-512k:randwrite:512k:1
    rand-read-4k:randread:4k:1 rand-write-4k:randwrite:4k:1
    rand-read-4k-qd32:randread:4k:32 rand-write-4k-qd32:randwrite:4k:32)

write_jobs() {
    local job name mode block depth
    sed -E "/^\[(seq|rand)-/a count = unlimited\nseconds = $JOB_SECONDS" "$ROOT/suites/crystal.ini" >timed.ini
    printf '%s\n' '[global]' ioengine=libaio direct=1 filename=fio.data "size=$AREA" time_based \
        "runtime=$JOB_SECONDS" stonewall >jobs.fio
    for job in "${JOBS[@]}"; do
        IFS=: read -r name mode block depth <<<"$job"
        printf '%s\n' "[$name]" "rw=$mode" "bs=$block" "iodepth=$depth" >>jobs.fio
    done
}

# Each of these prints lines of "tool test bytes-per-second".
run_bootshift() {
    bootshift bench --json --quiet "$@" |
        jq -r '.runs[0].tests[] | select(.cache != "warm") | "bootshift \(.name) \(.bytes_per_second)"'
}

run_fio() {
    (cd "$1" && fio --output-format=json "$WORK/jobs.fio") |
        jq -r '.jobs[] | "peer \(.jobname) \(.read.bw_bytes + .write.bw_bytes)"'
}

run_hdparm() {
    local name=$1
    shift
    hdparm -t "$@" 2>/dev/null | awk -v name="$name" '/MB\/sec/ { printf "peer %s %.0f\n", name, $(NF - 1) * 1048576 }'
}

median() {
    awk -v tool="$2" -v test="$3" '$1 == tool && $2 == test { print $3 }' "$1.figures" | sort -g |
        awk '{ all[NR] = $1 } END { if (!NR) exit 1; print all[int((NR + 1) / 2)] }'
}

# row MEDIUM TEST PEER TARGET_PERCENT
row() {
    local ours theirs
    ours=$(median "$1" bootshift "$2")
    theirs=$(median "$1" peer "$2")
    awk -v medium="$1" -v test="$2" -v peer="$3" -v target="$4" -v ours="$ours" -v theirs="$theirs" 'BEGIN {
        off = (ours / theirs - 1) * 100
        missed = off > target || off < -target
        printf "| %s | %s | %.1f | %s | %.1f | %+.1f%% | %d%%%s |\n", medium, test, ours / 1e6, peer,
            theirs / 1e6, off, target, missed ? ", missed" : ""
        exit missed
    }' || missed=1
}

measure() {
    local medium=$1 device round
    device=$(sim_attach "$medium")
    mke2fs -q -t ext4 -E nodiscard,lazy_itable_init=0,lazy_journal_init=0 -N 1024 "$device"
    mount_at "$device" "$medium"
    dd if=/dev/urandom of="$medium/fio.data" bs="$AREA" count=1 iflag=fullblock conv=fsync status=none
    sim_time "$medium" "$medium"
    for ((round = 0; round < ROUNDS; round++)); do
        run_bootshift "$medium" --suite ./timed.ini --size "$AREA"
        run_fio "$medium"
        run_bootshift "$device" --suite hdparm
        run_hdparm buffered-read "$device"
        run_hdparm direct-read --direct "$device"
    done >"$medium.figures"
}

write_jobs
truncate -s 2G card.img ssd.img
sim_start card=card.img ssd=ssd.img
missed=0
echo '| medium | test | bootshift, MB/s | peer | peer, MB/s | difference | target |'
echo '|---|---|--:|---|--:|--:|--:|'
for medium in card ssd; do
    measure "$medium"
    for job in "${JOBS[@]}"; do
        row "$medium" "${job%%:*}" fio 5
    done
    row "$medium" buffered-read 'hdparm -t' 10
    row "$medium" direct-read 'hdparm -t --direct' 10
done
exit "$missed"
