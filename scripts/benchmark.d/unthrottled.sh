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

row() {
    echo "| $1 | $TOOK | $CPU | $(calculate "$CPU / ($needed / 1e9)") |"
    rm copy.img
}

printf '| tool | seconds | CPU seconds | CPU seconds per needed GB |\n|-|-:|-:|-:|\n'
timed_bootshift card.img copy.img
row 'bootshift clone, with its e2fsck and tune2fs'
ours=$CPU
truncate -s "$root_size" copy.img
timed partclone.ext4 -b -q -L partclone.log -s "${card}p2" -O copy.img
row 'partclone.ext4 -b: root only'
partclone=$CPU
timed dd if=card.img of=copy.img bs=16M conv=fsync
row 'dd bs=16M'

verdict_heading
verdict "CPU seconds ÷ partclone's" "$(calculate "$ours / $partclone")" 1.00
finish
