#!/bin/bash
# clone --update after a small change, against rsync doing the same for the root alone.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

change_a_little() {
    local directory
    mount_at "${CARD}p2" root
    for directory in root/usr/share/p1?; do
        head -c 500000 /dev/urandom >"$directory/new"
    done
    umount root
}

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
verdict 'update ÷ rsync' "$(calculate "$ours / $TOOK")" 1.00
verdict "bytes written ÷ a first clone's" "$(calculate "$written / $first" 3)" 0.10
finish
