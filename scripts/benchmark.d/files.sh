#!/bin/bash
# How long writers are held: with 200,000 files, copied file by file, and under 300 random writes a second.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

# mounted_card TYPE FILES: on root/, with a file for the writer.
mounted_card() {
    rm -f card.img
    make_disk card.img 4G <<<$'size=1M, type=da\ntype=83'
    plug_in instant
    "mkfs.$1" -q "${CARD}p2" >/dev/null
    mount_at "${CARD}p2" root
    "$BUILD/tests/tools/populate" root "$2" tiny
    add_database root/database 100M
    # Or the first freeze would have to write all those new inodes from XFS's log to their places.
    fsfreeze -f root
    fsfreeze -u root
    sim_time card card
}

# measure NAME TARGET_MS RATE OPTION...
measure() {
    start_pager root/database "$3"
    timed_bootshift "${@:4}" "$CARD" "$DRIVE"
    stop_pager
    echo "| $1 | $TOOK | $(result '.freeze_ms | round') | $LONGEST |"
    held+=("freeze: $1, ms" "$(result '.freeze_ms | round')" "$2")
}

held=()
printf '| copy | seconds | freeze, ms | longest write, ms |\n|-|-:|-:|-:|\n'
for type in ext4 xfs btrfs f2fs; do
    [ -z "$SHORT" ] || [[ $type = xfs || $type = btrfs ]] || continue
    grep -qw "$type" /proc/filesystems || modprobe -q "$type" || continue
    mounted_card "$type" 200000
    measure "$type, 200,000 files, smaller target" 500 10 --root-size 3G
    [ -n "$SHORT" ] || measure "$type, 200,000 files, --update" 500 10 --update
    if [ "$type" = ext4 ]; then
        measure 'ext4, 300 writes a second, --update' 500 300 --update
        measure 'ext4, 300 writes a second, by blocks' 500 300 --no-grow
    fi
    unplug
done

verdict_heading
for ((at = 0; at < ${#held[@]}; at += 3)); do
    verdict "${held[@]:at:3}"
done
finish
