#!/bin/bash
# Instructions outside the kernel, helpers included, as valgrind counts them on a card with a quarter of the files.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

# count NAME COMMAND...: a process that forks without an exec is counted twice up to there.
count() {
    mkdir counts
    timed valgrind -q --tool=cachegrind --cache-sim=no --trace-children=yes --cachegrind-out-file="$WORK/counts/%p" "${@:2}"
    awk -v name="$1" -v needed="$needed" '
        /^cmd:/ { program = $2; sub(".*/", "", program) } /^summary:/ { sum[program] += $2; all += $2 }
        END { printf "| %s | %.0f |", name, all / needed * 1000
              for (program in sum) if (sum[program] > all / 50) printf " %s %.0f", program, sum[program] / needed * 1000
              print " |" }' counts/*
    rm -r counts copy.img
}

sample_card 8G $((ENTRIES / 4))
card=$(attach card.img)
needed=$(CARD=$card needed_bytes)
printf '| tool | millions of instructions per needed GB | of which |\n|-|-:|-|\n'
count 'bootshift clone' "$BOOTSHIFT" --state-dir state clone -yJ card.img copy.img
truncate -s "$(partition_size card.img 2)" copy.img
count 'partclone.ext4 -b: root only' partclone.ext4 -b -q -L partclone.log -s "${card}p2" -O copy.img
