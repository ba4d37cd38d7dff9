#!/bin/bash
# Levelling a block copy after 100 pages of a 1 GiB database and 100 small files have changed, and its follower.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

IDLE_SECONDS=$((SHORT ? 3 : 10))
ticks_of() { awk '{ print $14 + $15 }' "/proc/$1/stat"; }

printf '| files and directories | clone, s | catch-up, s | MB read |\n|-:|-:|-:|-:|\n'
for times in 1 10; do
    large_card "$times"
    plug_in instant
    mount_at "${CARD}p2" root -o noinit_itable
    add_database root/var/lib/database 1G
    # Mounted anew, so that nothing of it is in memory.
    umount root
    mount_at "${CARD}p2" root -o noinit_itable
    start_follower "$CARD"
    # The short form does not time the larger clone.
    if [ -n "$SHORT" ] && ((times > 1)); then sim_time drive instant; else sim_time card card; fi
    timed "$BUILD/tests/drivers/file_sync" clone "$CARD" "$DRIVE"
    clone[times]=$TOOK
    sim_time card card
    sim_time drive ssd
    "$BUILD/tests/tools/pager" root/var/lib/database 1000 100 >/dev/null
    for ((file = 0; file < 100; file++)); do
        directory=$((file * ENTRIES * times / 1200))
        echo changed >"root/usr/share/p$((directory / 40))/d$directory/f$((directory * 9))"
    done
    sync -f root
    timed "$BUILD/tests/drivers/file_sync" run "$CARD" "$DRIVE"
    assert_equal "$(sync_fact followed)" 2 "the partitions that were followed"
    took[times]=$TOOK
    echo "| $((ENTRIES * times)) | ${clone[times]} | $TOOK | $READ |"
    mount_partition "$DRIVE" 2 copy ro
    sim_time card instant
    sim_time drive instant
    cmp {root,copy}/var/lib/database
    umount copy

    before=$(ticks_of "$FOLLOWER")
    sleep $IDLE_SECONDS
    idle=$(calculate "($(ticks_of "$FOLLOWER") - $before) * 100 / $IDLE_SECONDS / $(getconf CLK_TCK)")
    memory=$(awk '/^VmHWM/ { print int($2 / 1024) }' "/proc/$FOLLOWER/status")
    unplug
done

verdict_heading
verdict "catch-up ÷ clone, $ENTRIES files" "$(calculate "${took[1]} / ${clone[1]}" 3)" 0.03
verdict "catch-up with ten times the files ÷ with $ENTRIES" "$(calculate "${took[10]} / ${took[1]}")" 1.5
verdict "the follower's memory, MiB" "$memory" 32
verdict 'the idle follower, % of a core' "$idle" 1
finish
