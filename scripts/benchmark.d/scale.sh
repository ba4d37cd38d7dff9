#!/bin/bash
# A 64 GB card with one and with ten times the data: time must grow no faster, and memory hardly at all.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

printf '| files and directories | needed MB | seconds | ÷ limit | peak MiB |\n|-:|-:|-:|-:|-:|\n'
for times in 1 10; do
    sample_card 59G $((ENTRIES * times))
    plug_in card
    work_out_limit 230 45
    needed[times]=$NEEDED
    timed_bootshift "$CARD" "$DRIVE"
    took[times]=$TOOK
    echo "| $((ENTRIES * times)) | $((NEEDED / 1000000)) | $TOOK | $(calculate "$TOOK / $LIMIT") | $((PEAK / 1024)) |"
    unplug
done

verdict_heading
verdict 'growth of time ÷ growth of data' "$(calculate "${took[10]} / ${took[1]} / (${needed[10]} / ${needed[1]})")" 1.00
verdict 'ten times the data ÷ limit' "$(calculate "$TOOK / $LIMIT")" 1.03
verdict 'peak memory of the largest process, MiB' "$((PEAK / 1024))" 48
finish
