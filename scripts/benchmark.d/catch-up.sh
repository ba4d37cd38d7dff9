#!/bin/bash
# Levelling a block copy after 100 pages of a 1 GiB database and 100 small files have changed, and its follower.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

ticks_of() { awk '{ print $14 + $15 }' "/proc/$1/stat"; }

printf '| files and directories | clone, s | catch-up, s | MB read |\n|-:|-:|-:|-:|\n'
for times in ${TIMES:-1 10}; do
    sample_card 59G $((ENTRIES * times))
    plug_in instant
    mount_at "${CARD}p2" root -o noinit_itable
    add_database root/var/lib/database 1G
    # Mounted anew, so that nothing of it is in memory.
    umount root
    mount_at "${CARD}p2" root -o noinit_itable
    sim_time card card
    start_follower "$CARD"
    timed_bootshift "$CARD" "$DRIVE"
    clone=$TOOK
    "$BUILD/tests/tools/pager" root/var/lib/database 1000 100 >/dev/null
    for ((file = 0; file < 100; file++)); do
        directory=$((file * 60 * times))
        echo changed >"root/usr/share/p$((directory / 40))/d$directory/f$((directory * 9))"
    done
    sync -f root
    timed "$BUILD/tests/drivers/file_sync" run "$CARD" "$DRIVE"
    assert_equal "$(sync_fact followed)" 2 "the partitions that were followed"
    ratio[times]=$(calculate "$TOOK / $clone" 3)
    echo "| $((ENTRIES * times)) | $clone | $TOOK | $READ |"
    mount_partition "$DRIVE" 2 copy ro
    sim_time card instant
    cmp {root,copy}/var/lib/database
    umount copy

    before=$(ticks_of "$FOLLOWER")
    sleep 10
    idle=$(calculate "($(ticks_of "$FOLLOWER") - $before) * 10 / $(getconf CLK_TCK)")
    memory=$(awk '/^VmHWM/ { print int($2 / 1024) }' "/proc/$FOLLOWER/status")
    unplug
done

verdict_heading
for times in "${!ratio[@]}"; do
    verdict "catch-up ÷ clone, $((ENTRIES * times)) files" "${ratio[times]}" 0.10
done
verdict "the follower's memory, MiB" "$memory" 32
verdict 'the idle follower, % of a core' "$idle" 1
finish
