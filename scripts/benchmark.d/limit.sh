#!/bin/bash
# A whole verified clone against its limit: the time of the card or of the drive, whichever is longer.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

# measure NAME TARGET SOURCE_MEDIUM LATENCY_US MBPS [TARGET_MEDIUM]
measure() {
    local turn times=() errors=() took
    plug_in "$3" "${6:-ssd}"
    work_out_limit "$4" "$5"
    for ((turn = 0; turn < TURNS; turn++)); do
        timed_bootshift "$CARD" "$DRIVE"
        times+=("$TOOK") errors+=("$(plan_error)")
    done
    took=$(median "${times[@]}")
    echo "| $1 | $((NEEDED / 1000000)) | $CARD_TIME | $DRIVE_TIME | $took | ${times[*]} |" \
        "$(calculate "$took / $LIMIT") | $(calculate "$took / $PLAIN_TIME") |"
    verdicts+=("$1 ÷ limit|$(calculate "$took / $LIMIT")|$2" "$1: the plan's error, %|$(median "${errors[@]}")|30")
    unplug
}

verdicts=()
printf '| source | needed MB | card, s | drive, s | clone, s | each turn | ÷ limit | ÷ plain |\n|-|-:|-:|-:|-:|-:|-:|-:|\n'
sample_card 8G "$ENTRIES"
measure 'fresh card' 1.03 card 230 45
measure 'eMMC' 1.20 emmc 150 155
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
