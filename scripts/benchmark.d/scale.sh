#!/bin/bash
# A 64 GB card with one and with ten times the data: time must grow no faster, and memory hardly at all.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

# Ten times the data takes over four minutes to read. What a clone needs beyond its limit follows the number of files,
# so the short form measures that with nearly empty ones, and adds it to the time that full ones would take to read.
if [ -n "$SHORT" ]; then
    large_card 1
    plug_in card
    full=$(needed_bytes)
    unplug
    large_card 10
    plug_in card
    work_out_limit 230 45
    timed_bootshift "$CARD" "$DRIVE"
    echo "With $((ENTRIES * 10)) nearly empty files the clone took $TOOK s, and its limit is $LIMIT s."
    verdict_heading
    verdict 'ten times the data ÷ limit, estimated' "$(calculate "1 + ($TOOK - $LIMIT) / ($PLAIN_TIME * 10 * $full / $NEEDED)")" 1.05
    finish
fi

printf '| files and directories | needed MB | seconds | ÷ limit | peak MiB |\n|-:|-:|-:|-:|-:|\n'
for times in 1 10; do
    large_card "$times"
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
verdict 'ten times the data ÷ limit' "$(calculate "$TOOK / $LIMIT")" 1.05
verdict 'peak memory of the largest process, MiB' "$((PEAK / 1024))" 48
finish
