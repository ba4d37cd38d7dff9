#!/bin/bash
# One card and one SSD: a whole verified clone against the bare copies of its peers.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

sample_card 8G "$ENTRIES"
plug_in card
row() { echo "| $1 | $TOOK | $READ |"; }
printf '| tool | seconds | MB read |\n|-|-:|-:|\n'

timed_bootshift "$CARD" "$DRIVE"
row 'bootshift clone: both partitions, read-back, IDs, grow, edits, table'
ours=$TOOK
assert_pi_copy "$CARD" "$DRIVE"

timed partclone.ext4 -b -q -L partclone.log -s "${CARD}p2" -O "${DRIVE}p2"
row 'partclone.ext4 -b: root only'
partclone=$TOOK

timed e2image -ra "${CARD}p2" "${DRIVE}p2"
row 'e2image -ra: root only'

timed dd if="$CARD" of="$DRIVE" bs=16M conv=fsync
row 'dd bs=16M'

verdict_heading
verdict 'clone ÷ partclone' "$(calculate "$ours / $partclone")" 1.00
finish
