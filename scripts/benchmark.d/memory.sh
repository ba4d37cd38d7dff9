#!/bin/bash
# Memory must follow neither the size of the target nor that of a saved run.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

mount_at none memory -t tmpfs -o size=8G
make_disk card.img 1G <<<$'label: gpt\ntype=linux'
mkdir empty
make_ext4 card.img 1 empty
printf '| job | seconds | peak MiB |\n|-|-:|-:|\n'
for size in 480G 2T 16000000000000; do
    truncate -s "$size" memory/drive.img
    timed_bootshift card.img memory/drive.img
    echo "| clone onto $(numfmt --to=si "$(stat -c %s memory/drive.img)")B | $TOOK | $((PEAK / 1024)) |"
    rm memory/drive.img
done
clone=$((PEAK / 1024))

jq -cn '{format: "bootshift-bench", version: 1, runs: [range(1000000) | {}]}' >runs.json
# shellcheck disable=SC2016 # for the inner shell
timed sh -c '"$0" report runs.json; [ $? = 3 ]' "$BOOTSHIFT"
echo "| report, refusing a million empty objects | $TOOK | $((PEAK / 1024)) |"

verdict_heading
verdict 'memory, onto 16 TB, MiB' "$clone" 64
verdict 'memory of report, MiB' "$((PEAK / 1024))" 64
finish
