#!/bin/bash
# A 64 GB card with one and with ten times the data: time must grow no faster, and memory hardly at all.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

printf '| files and directories | needed MB | seconds | peak MiB |\n|-:|-:|-:|-:|\n'
for times in 1 10; do
    sample_card 59G $((ENTRIES * times))
    plug_in card
    needed[times]=$(needed_bytes)
    timed_bootshift "$CARD" "$DRIVE"
    took[times]=$TOOK
    echo "| $((ENTRIES * times)) | $((needed[times] / 1000000)) | $TOOK | $((PEAK / 1024)) |"
    unplug
done

verdict_heading
verdict 'growth of time ÷ growth of data' "$(calculate "${took[10]} / ${took[1]} / (${needed[10]} / ${needed[1]})")" 1.00
verdict 'peak memory of the largest process, MiB' "$((PEAK / 1024))" 48
finish
