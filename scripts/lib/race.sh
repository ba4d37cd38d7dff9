# shellcheck shell=bash
# What the parts of scripts/benchmark share: the sample card, the stopwatch and the verdicts.
# shellcheck source=scripts/lib/workbench.sh
. "$(dirname "${BASH_SOURCE[0]}")/workbench.sh"

MISSED=0
# $KEPT is a directory that lasts from one part to the next.
export ENTRIES=${ENTRIES:-75800} TURNS=${TURNS:-3} SHORT=${SHORT:-} KEPT=${KEPT:-$WORK}
SSD_SIZE=480103981056
RPI_CLONE_FLAGS=(--force -rltWDEHXAgopx)

# sample_card SIZE ENTRIES [aged|riddled|tiny]: card.img, laid out like Raspberry Pi OS, with 50 MB on its FAT.
sample_card() {
    local kept="$KEPT/card $*"
    rm -rf card.img tree
    if [ -e "$kept" ]; then
        cp --sparse=always "$kept" card.img
    else
        make_sample_card "$@"
        [ -z "$SHORT" ] || { cp --sparse=always card.img "$kept" && sync "$kept"; }
    fi
    sync card.img
}

# large_card TIMES: one of 64 GB, with that many times the files. In the short form the larger one's are nearly empty.
large_card() {
    if [ -n "$SHORT" ] && (($1 > 1)); then
        sample_card 59G $((ENTRIES * $1)) tiny
    else
        sample_card 59G $((ENTRIES * $1))
    fi
}

make_sample_card() {
    make_disk card.img "$1" <<<$'label-id: 0x5e3da3da\nstart=8192, size=512M, type=c\nstart=1056768'
    pi_trees 5e3da3da
    head -c 47000000 /dev/urandom >tree/boot/initramfs-spare
    make_fat card.img 1 tree/boot -F 32 -n bootfs
    make_ext4 card.img 2 tree/root -L rootfs
    mount_partition card.img 2 root noinit_itable
    mkdir root/usr/share
    "$BUILD/tests/tools/populate" root/usr/share "${@:2}"
    umount root
}

# plug_in SOURCE_MEDIUM [TARGET_MEDIUM]: sets $CARD and $DRIVE, which is blank, and an SSD unless named.
plug_in() {
    rm -f drive.img
    truncate -s "$SSD_SIZE" drive.img
    sim_start card=card.img drive=drive.img
    CARD=$(sim_attach card "$1")
    DRIVE=$(sim_attach drive "${2:-ssd}")
}

unplug() { run_deferred; }

# From dumpe2fs and fsck.fat, not from bootshift: used blocks less the journal and the unused inodes,
# the FAT's used clusters and tables, and the gap before the first partition.
needed_bytes() {
    local ext fat
    ext=$(dumpe2fs "card.img?offset=$(partition_start card.img 2)" 2>/dev/null | awk -F': *' '
        /^Block count/ { blocks = $2 } /^Free blocks/ { blocks -= $2 } /^Block size/ { size = $2 }
        /^Inode size/ { inode = $2 } /^Total journal blocks/ { blocks -= $2 }
        / unused inodes$/ { count = split($0, word, " "); unused += word[count - 2] }
        END { printf "%.0f", blocks * size - unused * inode }')
    fat=$(fsck.fat -nv "${CARD}p1" | awk '/bytes per cluster/ { size = $1 } /^Data area starts/ { start = $6 }
        / clusters$/ && /files,/ { split($(NF - 1), part, "/"); used = part[1] } END { printf "%.0f", start + used * size }')
    echo $((ext + fat + $(partition_start card.img 1)))
}

# sequential_speed DEVICE read|write: with two requests waiting, so that the medium never idles.
sequential_speed() {
    fio --output-format=json --name=sequential --filename="$1" --rw="$2" --bs=1m --size=256m --ioengine=libaio \
        --direct=1 --iodepth=2 --zero_buffers --time_based --runtime=$((SHORT ? 1 : 2)) | jq ".jobs[0].$2.bw_bytes"
}

# holes_cost LATENCY_US MBPS: what those among root's used blocks cost the best possible reader, who either
# reads across each or pays for another request.
holes_cost() {
    dumpe2fs "card.img?offset=$(partition_start card.img 2)" 2>/dev/null | sed -n 's/^  Free blocks: //p' | tr , '\n' |
        awk -F- -v latency="$1" -v speed="$2" 'NF { across = ($NF - $1 + 1) * 4096 / speed; cost += across < latency ? across : latency }
            END { printf "%.2f", cost / 1e6 }'
}

# work_out_limit LATENCY_US MBPS: sets $NEEDED in bytes, and $PLAIN_TIME, $CARD_TIME, $DRIVE_TIME and $LIMIT in seconds.
work_out_limit() {
    NEEDED=$(needed_bytes)
    PLAIN_TIME=$(calculate "$NEEDED / $(sequential_speed "$CARD" read)")
    CARD_TIME=$(calculate "$PLAIN_TIME + $(holes_cost "$1" "$2")")
    DRIVE_TIME=$(calculate "$NEEDED / $(sequential_speed "$DRIVE" write) + $NEEDED / $(sequential_speed "$DRIVE" read)")
    LIMIT=$(calculate "($CARD_TIME > $DRIVE_TIME ? $CARD_TIME : $DRIVE_TIME)")
    export LIMIT
}

median() { printf '%s\n' "$@" | sort -g | sed -n "$((($# + 1) / 2))p"; }

# How far the last clone's plan was from the time that it took, in percent.
plan_error() { result ".plan.expected_seconds / $TOOK * 100 - 100 | fabs | round"; }

# timed COMMAND...: from cold caches. Sets $TOOK and $CPU in seconds, $PEAK in KiB and $READ in MB.
timed() {
    local device
    for device in ${CARD:+"$CARD"* "$DRIVE"*}; do
        [[ $device != "$CARD"[0-9]* && $device != "$DRIVE"[0-9]* ]] || continue
        blockdev --flushbufs "$device"
    done
    [ -z "${CARD:-}" ] || sim heal
    /usr/bin/time -o times -f '%e %U %S %M' "$@" >out 2>err </dev/null || fail "$*: $(cat err)"
    read -r TOOK CPU PEAK < <(awk '{ print $1, $2 + $3, $4 }' times)
    READ=$([ -z "${CARD:-}" ] || echo $(($(sim_stat card-read) / 1000000)))
    export TOOK CPU PEAK READ
}

# start_pager FILE RATE: see tests/tools/pager.c. stop_pager sets $LONGEST, in milliseconds.
start_pager() {
    "$BUILD/tests/tools/pager" "$@" >pager.out &
    PAGER_PID=$!
    defer stop_pager
}

stop_pager() {
    [ -n "${PAGER_PID:-}" ] || return 0
    kill "$PAGER_PID"
    wait "$PAGER_PID"
    PAGER_PID=
    LONGEST=$(cat pager.out)
    export LONGEST
}

add_database() { head -c "$2" /dev/urandom >"$1" && sync -f "$1"; }

timed_bootshift() { timed "$BOOTSHIFT" --state-dir state clone -yJ "$@"; }

calculate() { awk "BEGIN { printf \"%.${2:-2}f\", $1 }"; }

verdict_heading() { printf '\n| measure | result | target | |\n|-|-:|-:|-|\n'; }

# verdict NAME VALUE MOST
verdict() {
    local word=met
    if [ "$(calculate "($2 <= $3)" 0)" != 1 ]; then
        word=MISSED MISSED=1
    fi
    echo "| $1 | $2 | $3 | $word |" | tee -a "$KEPT/verdicts"
}

finish() { touch "$KEPT/finished" && exit "$MISSED"; }

# Ten new files on the card.
change_a_little() {
    local directory
    mount_at "${CARD}p2" root
    for directory in root/usr/share/p?; do
        head -c 500000 /dev/urandom >"$directory/new"
    done
    umount root
}

# rsync_root [FLAG...]: as rpi-clone does, from the card's root to the drive's second partition.
rsync_root() {
    mkdir -p from to
    # shellcheck disable=SC2016 # for the inner shell
    timed sh -ec 'mount -o ro "$1" from; mount -o noinit_itable "$2" to; shift 2; rsync "$@" from/ to/; umount from to' \
        - "${CARD}p2" "${DRIVE}p2" "${RPI_CLONE_FLAGS[@]}" "$@"
}

# mkfs_and_rsync_root SIZE: a first copy, as rpi-clone makes it.
mkfs_and_rsync_root() {
    timed mkfs.ext4 -qF -E nodiscard "${DRIVE}p2" "$1"
    local mkfs=$TOOK
    rsync_root --delete
    TOOK=$(calculate "$TOOK + $mkfs")
}
