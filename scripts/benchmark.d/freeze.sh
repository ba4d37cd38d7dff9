#!/bin/bash
# A 64 GB card that is mounted, under a database that commits without pause: the freeze, and memory.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

sample_card 59G "$ENTRIES"
plug_in card
mount_at "${CARD}p2" root -o noinit_itable
start_writer root/var/lib/busy 5 64
timed_bootshift "$CARD" "$DRIVE"
stop_writer
read -r rows longest <writer.out
echo "The clone took $TOOK s, while the writer made $rows commits, each with a 64 KiB file."

verdict_heading
verdict 'freeze, ms' "$(result '.freeze_ms | round')" 500
verdict "longest wait of a buffered write, ms" "$longest" 1000
verdict 'peak memory of the largest process, MiB' "$((PEAK / 1024))" 48
mount_partition "$DRIVE" 2 copy
assert_one_instant copy/var/lib/busy >/dev/null
finish
