#!/bin/bash
# A whole verified clone against its limit: the needed bytes at the source's sequential speed.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

declare -A ratio
printf '| source | needed MB | MB/s by fio | limit s | holes | holes cost s | clone s | MB read | clone ÷ limit |\n'
printf '|-|-:|-:|-:|-:|-:|-:|-:|-:|\n'

# holes LATENCY_US MBPS: how many there are among root's used blocks, and what they cost the best possible
# reader, who either reads across each or pays for another request.
holes() {
    dumpe2fs "card.img?offset=$(partition_start card.img 2)" 2>/dev/null | sed -n 's/^  Free blocks: //p' | tr , '\n' |
        awk -F- -v latency="$1" -v speed="$2" 'NF { across = ($NF - $1 + 1) * 4096 / speed; count++; cost += across < latency ? across : latency }
            END { printf "%d | %.2f", count, cost / 1e6 }'
}

# measure NAME card|emmc LATENCY_US MBPS
measure() {
    local needed speed limit
    plug_in "$2"
    needed=$(needed_bytes)
    speed=$(sequential_speed)
    limit=$(calculate "$needed / $speed")
    timed_bootshift "$CARD" "$DRIVE"
    ratio[$1]=$(calculate "$TOOK / $limit")
    echo "| $1 | $((needed / 1000000)) | $(calculate "$speed / 1e6" 1) | $limit | $(holes "$3" "$4") | $TOOK | $READ | ${ratio[$1]} |"
    unplug
}

sample_card 8G "$ENTRIES"
measure 'fresh card' card 230 45
measure 'eMMC' emmc 150 155
sample_card 8G "$ENTRIES" aged
measure 'aged card' card 230 45
sample_card 8G "$ENTRIES" riddled
measure 'riddled card' card 230 45

verdict_heading
verdict 'fresh card ÷ limit' "${ratio[fresh card]}" 1.10
verdict 'aged card ÷ limit' "${ratio[aged card]}" 1.10
finish
