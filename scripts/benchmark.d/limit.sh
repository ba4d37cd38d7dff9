#!/bin/bash
# A whole verified clone against its limit: the needed bytes at the source's sequential speed.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

declare -A ratio
printf '| source | needed MB | MB/s by fio | limit s | clone s | MB read | clone ÷ limit |\n|-|-:|-:|-:|-:|-:|-:|\n'

# measure NAME card|emmc
measure() {
    local needed speed limit
    plug_in "$2"
    needed=$(needed_bytes)
    speed=$(sequential_speed)
    limit=$(calculate "$needed / $speed")
    timed_bootshift "$CARD" "$DRIVE"
    ratio[$1]=$(calculate "$TOOK / $limit")
    echo "| $1 | $((needed / 1000000)) | $(calculate "$speed / 1e6" 1) | $limit | $TOOK | $READ | ${ratio[$1]} |"
    unplug
}

sample_card 8G "$ENTRIES"
measure 'fresh card' card
measure 'eMMC' emmc
sample_card 8G "$ENTRIES" aged
measure 'aged card' card
sample_card 8G "$ENTRIES" riddled
measure 'riddled card' card

verdict_heading
verdict 'fresh card ÷ limit' "${ratio[fresh card]}" 1.10
verdict 'aged card ÷ limit' "${ratio[aged card]}" 1.10
finish
