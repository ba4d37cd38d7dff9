#!/bin/bash
# A preallocated file and an inactive swap file, of 1 GiB each, must cost the card no reading.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

# measure NAME [FLAG...]
measure() {
    plug_in instant instant
    timed_bootshift "${@:2}" "$CARD" "$DRIVE"
    echo "| $1 | $READ |"
    unplug
}

printf '| card | MB read |\n|-|-:|\n'
sample_card 8G 1000
measure 'without them'
without=$READ
mount_partition card.img 2 root noinit_itable
fallocate -l 1G root/var/reserved
head -c 1G /dev/zero >root/var/swap
chmod 600 root/var/swap
mkswap -q root/var/swap
umount root
measure 'with them, by blocks'
blocks=$READ
measure 'with them, file by file' --root-size 4G

verdict_heading
verdict 'more MB read, by blocks' "$((blocks - without))" 10
verdict 'more MB read, file by file' "$((READ - without))" 10
finish
