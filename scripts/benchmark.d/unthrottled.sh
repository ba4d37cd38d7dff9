#!/bin/bash
# Images in memory, with no simulated delay: what each tool costs a board's slow CPU.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

mount_at none memory -t tmpfs -o size=12G
cd memory
WORK=$PWD sample_card 8G "$ENTRIES"
card=$(attach card.img)
needed=$(CARD=$card needed_bytes)

# The host's own work only adds to a turn, and can multiply partclone's.
least() { printf '%s\n' "$@" | sort -g | sed -n 1p; }
row() { echo "| $1 | $(least "${@:2}") | ${*:2} |"; }
per_gigabyte() { calculate "$CPU / ($needed / 1e9)"; }

empty() { if [ -b "$1" ]; then blkdiscard -f "$1" 2>err && blockdev --rereadpt "$1"; else fallocate -p -l 8G "$1"; fi; }

# race NAME SOURCE TARGET
race() {
    local turn ours=() partclone=()
    for ((turn = 0; turn < 2 * TURNS + 1; turn++)); do
        timed_bootshift "$2" "$3"
        ours+=("$(per_gigabyte)")
        empty "$3"
        timed partclone.ext4 -b -q -L partclone.log -s "${card}p2" -O "$3"
        partclone+=("$(per_gigabyte)")
        empty "$3"
    done
    row "$1: bootshift clone, with its helpers" "${ours[@]}"
    row "$1: partclone.ext4 -b, root only" "${partclone[@]}"
    ratio[$1]=$(calculate "$(least "${ours[@]}") / $(least "${partclone[@]}")")
}

declare -A ratio
truncate -s 8G drive.img copy.img
printf '| tool | CPU seconds per needed GB | each turn |\n|-|-:|-|\n'
race disks "$card" "$(attach drive.img)"
race images card.img copy.img
cd ..

verdict_heading
verdict "CPU seconds ÷ partclone's, between disks" "${ratio[disks]}" 1.00
verdict "CPU seconds ÷ partclone's, between images" "${ratio[images]}" 1.00
finish
