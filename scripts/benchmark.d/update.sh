#!/bin/bash
# clone --update after a small change, against rsync doing the same for the root alone.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

sample_card 8G "$ENTRIES"
plug_in card
timed_bootshift "$CARD" "$DRIVE"
first=$(sim_stat drive-written)

printf '| tool | seconds | MB read | MB written |\n|-|-:|-:|-:|\n'
change_a_little
timed_bootshift --update "$CARD" "$DRIVE"
ours=$TOOK written=$(sim_stat drive-written)
echo "| bootshift clone --update: both partitions | $TOOK | $READ | $((written / 1000000)) |"
assert_same_files "$CARD" "$DRIVE" 2

change_a_little
rsync_root --delete
echo "| rsync with rpi-clone's flags: root only | $TOOK | $READ | $(($(sim_stat drive-written) / 1000000)) |"

verdict_heading
verdict 'update ÷ rsync' "$(calculate "$ours / $TOOK")" 0.60
verdict "bytes written ÷ a first clone's" "$(calculate "$written / $first" 3)" 0.10
finish
