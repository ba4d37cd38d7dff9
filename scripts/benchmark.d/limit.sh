#!/bin/bash
# A whole verified clone against its limit: the time of the card or of the drive, whichever is longer.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

# holes_cost LATENCY_US MBPS: what those among root's used blocks cost the best possible reader, who either
# reads across each or pays for another request.
holes_cost() {
    dumpe2fs "card.img?offset=$(partition_start card.img 2)" 2>/dev/null | sed -n 's/^  Free blocks: //p' | tr , '\n' |
        awk -F- -v latency="$1" -v speed="$2" 'NF { across = ($NF - $1 + 1) * 4096 / speed; cost += across < latency ? across : latency }
            END { printf "%.2f", cost / 1e6 }'
}

# measure NAME TARGET SOURCE_MEDIUM LATENCY_US MBPS [TARGET_MEDIUM]
measure() {
    local needed plain card drive ratio
    plug_in "$3" "${6:-ssd}"
    needed=$(needed_bytes)
    plain=$(calculate "$needed / $(sequential_speed "$CARD" read)")
    card=$(calculate "$plain + $(holes_cost "$4" "$5")")
    drive=$(calculate "$needed / $(sequential_speed "$DRIVE" write) + $needed / $(sequential_speed "$DRIVE" read)")
    timed_bootshift "$CARD" "$DRIVE"
    ratio=$(calculate "$TOOK / ($card > $drive ? $card : $drive)")
    echo "| $1 | $((needed / 1000000)) | $card | $drive | $TOOK | $(result '.plan.expected_seconds | round') | $ratio |" \
        "$(calculate "$TOOK / $plain") |"
    verdicts+=("$1 ÷ limit|$ratio|$2" "$1: the plan's error, %|$(plan_error)|30")
    unplug
}

verdicts=()
printf '| source | needed MB | card, s | drive, s | clone, s | plan, s | ÷ limit | ÷ plain |\n|-|-:|-:|-:|-:|-:|-:|-:|\n'
sample_card 8G "$ENTRIES"
measure 'fresh card' 1.03 card 230 45
measure 'eMMC' 1.15 emmc 150 155
measure 'fast card to NVMe' 1.15 fast-card 150 90 nvme
sample_card 8G "$ENTRIES" aged
measure 'aged card' 1.03 card 230 45
sample_card 8G "$ENTRIES" riddled
measure 'riddled card' 1.03 card 230 45

verdict_heading
for line in "${verdicts[@]}"; do
    IFS='|' read -r name value most <<<"$line"
    verdict "$name" "$value" "$most"
done
finish
