#!/bin/bash
# Images in memory, with no simulated delay: what each tool costs a board's slow CPU.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

mount_at none memory -t tmpfs -o size=12G
cd memory
WORK=$PWD sample_card 8G "$ENTRIES"
card=$(attach card.img)
needed=$(CARD=$card needed_bytes)
root_size=$(partition_size card.img 2)

row() { echo "| $1 | $(median "${@:2}") | ${*:2} |"; }
per_gigabyte() { calculate "$CPU / ($needed / 1e9)"; }

ours=() partclone=()
for ((turn = 0; turn < 2 * TURNS + 1; turn++)); do
    timed_bootshift card.img copy.img
    ours+=("$(per_gigabyte)")
    rm copy.img
    truncate -s "$root_size" copy.img
    timed partclone.ext4 -b -q -L partclone.log -s "${card}p2" -O copy.img
    partclone+=("$(per_gigabyte)")
    rm copy.img
done

printf '| tool | CPU seconds per needed GB | each turn |\n|-|-:|-|\n'
row 'bootshift clone, with its helpers' "${ours[@]}"
row 'partclone.ext4 -b: root only' "${partclone[@]}"

verdict_heading
verdict "CPU seconds ÷ partclone's" "$(calculate "$(median "${ours[@]}") / $(median "${partclone[@]}")")" 1.00
finish
