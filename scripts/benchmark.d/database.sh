#!/bin/bash
# The nightly spare: from a running SSD to a card, with a 1 GiB database in which a page changes each second.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

sample_card 8G 7580
plug_in instant
sim_time drive instant
mount_at "${CARD}p2" root -o noinit_itable
add_database root/var/lib/database 1G
timed_bootshift --no-grow "$CARD" "$DRIVE"
sim_time card ssd
sim_time drive card

# The first update of a block copy compares the database with the spare's, and later ones with its hashes.
printf '| tool | seconds | MB written | freeze, ms |\n|-|-:|-:|-:|\n'
start_pager root/var/lib/database 1
for night in first second; do
    sleep 5
    dd if=root/var/lib/database iflag=nocache count=0 status=none
    timed_bootshift --update "$CARD" "$DRIVE"
    ours=$TOOK written=$(sim_stat drive-written) held=$(result '.freeze_ms | round')
    echo "| bootshift clone --update, $night night | $TOOK | $((written / 1000000)) | $held |"
done
mkdir to
dd if=root/var/lib/database iflag=nocache count=0 status=none
# shellcheck disable=SC2016 # for the inner shell
timed sh -ec 'mount -o noinit_itable "$1" to; shift; rsync "$@" root/ to/; umount to' - "${DRIVE}p2" "${RPI_CLONE_FLAGS[@]}" --delete
echo "| rsync with rpi-clone's flags: root only | $TOOK | $(($(sim_stat drive-written) / 1000000)) | |"

verdict_heading
verdict 'bytes written ÷ the database' "$(calculate "$written / 2^30" 3)" 0.03
verdict 'freeze, ms' "$held" 1000
verdict 'update ÷ rsync' "$(calculate "$ours / $TOOK")" 0.50
finish
