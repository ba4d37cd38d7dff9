#!/bin/bash
# For the short form: one turn each of peers, limit, smaller and update, which share their card and their clone.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

declare -A took
# row KEY NAME
row() {
    took[$1]=$TOOK
    echo "| $2 | $TOOK | $READ |"
}
ratio() { calculate "${took[$1]} / ${took[$2]}"; }

sample_card 8G "$ENTRIES"
plug_in emmc
printf '| tool | seconds | MB read |\n|-|-:|-:|\n'
work_out_limit 150 155
took[emmc_limit]=$LIMIT
timed_bootshift "$CARD" "$DRIVE"
row emmc 'bootshift clone, from eMMC'

sim_time card card
work_out_limit 230 45
took[limit]=$LIMIT
timed_bootshift "$CARD" "$DRIVE"
row clone 'bootshift clone'

change_a_little
timed_bootshift --update "$CARD" "$DRIVE"
row update 'bootshift clone --update, after ten new files'
change_a_little
rsync_root --delete
row rsync_again "rsync with rpi-clone's flags, after ten new files: root only"

timed partclone.ext4 -b -q -L partclone.log -s "${CARD}p2" -O "${DRIVE}p2"
row partclone 'partclone.ext4 -b: root only'
wipefs -aqf "$DRIVE"
timed_bootshift --root-size 4G "$CARD" "$DRIVE"
row files 'bootshift clone, file by file'
mkfs_and_rsync_root 4G
row rsync "mkfs, then rsync with rpi-clone's flags: root only"

verdict_heading
verdict 'clone ÷ partclone' "$(ratio clone partclone)" 1.00
verdict 'clone ÷ rsync' "$(ratio clone rsync)" 0.55
verdict 'clone ÷ limit: fresh card' "$(ratio clone limit)" 1.03
verdict 'clone ÷ limit: eMMC' "$(ratio emmc emmc_limit)" 1.20
verdict 'a smaller target ÷ the block copy' "$(ratio files clone)" 1.30
verdict 'a smaller target ÷ rsync' "$(ratio files rsync)" 0.60
verdict 'update ÷ rsync' "$(ratio update rsync_again)" 0.60
finish
