#!/bin/bash
# A root that must shrink, and so goes file by file, against the block path and rsync. They take turns.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

sample_card 8G "$ENTRIES"
plug_in card
blocks=() files=() rsyncs=() errors=()
for ((turn = 0; turn < TURNS; turn++)); do
    # What rsync left in the turn before would be taken for newer data.
    wipefs -aqf "$DRIVE"
    timed_bootshift "$CARD" "$DRIVE"
    blocks+=("$TOOK")
    timed_bootshift --root-size 4G "$CARD" "$DRIVE"
    files+=("$TOOK") errors+=("$(plan_error)")
    mkfs_and_rsync_root 4G
    rsyncs+=("$TOOK")
done

printf '| copy | median, s | each turn |\n|-|-:|-|\n'
echo "| bootshift clone, by blocks | $(median "${blocks[@]}") | ${blocks[*]} |"
echo "| bootshift clone, file by file | $(median "${files[@]}") | ${files[*]} |"
echo "| mkfs, then rsync with rpi-clone's flags: root only | $(median "${rsyncs[@]}") | ${rsyncs[*]} |"

verdict_heading
verdict 'file by file ÷ by blocks' "$(calculate "$(median "${files[@]}") / $(median "${blocks[@]}")")" 1.30
verdict 'file by file ÷ rsync' "$(calculate "$(median "${files[@]}") / $(median "${rsyncs[@]}")")" 0.60
verdict 'by blocks ÷ rsync' "$(calculate "$(median "${blocks[@]}") / $(median "${rsyncs[@]}")")" 0.55
verdict "file by file: the plan's error, %" "$(median "${errors[@]}")" 30
finish
