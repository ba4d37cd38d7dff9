#!/bin/bash
# A mounted ext4 with a million files, copied file by file and then updated, without simulated delays: memory.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

family_of() {
    local child
    echo "$1"
    for child in $(pgrep -P "$1"); do
        family_of "$child"
    done
}

# Sets $MIB: the most that bootshift and its children held together in any sample, or one of them at any time.
measure() {
    local most=0 now pid
    timed_bootshift "$@" card.img drive.img &
    while kill -0 $! 2>/dev/null; do
        now=$(for pid in $(family_of $! | tail -n +3); do cat "/proc/$pid/smaps_rollup" 2>/dev/null || true; done |
            awk '/^Pss:/ { sum += $2 } END { print sum + 0 }')
        most=$((now > most ? now : most))
        sleep 0.5
    done
    wait $!
    read -r TOOK _ _ PEAK <./times
    MIB=$(((PEAK > most ? PEAK : most) / 1024))
    echo "| $1 | $TOOK | $(result '.freeze_ms | round') | $MIB |"
}

make_disk card.img 8G <<<'type=83'
mkdir empty
make_ext4 card.img 1 empty -N 1200000
mount_partition card.img 1 root noinit_itable
"$BUILD/tests/tools/populate" root 1000000 tiny

printf '| copy | seconds | freeze, ms | MiB |\n|-|-:|-:|-:|\n'
measure --root-size=6G
first=$MIB
echo new >root/new
measure --update

verdict_heading
verdict 'memory, onto a smaller target, MiB' "$first" 64
verdict 'memory, --update, MiB' "$MIB" 64
finish
