#!/bin/bash
# Restoring a compressed image from a share to the SSD, with the scratch directory on a card, against unpacking
# it into dd and reading that back. The short form's images have a quarter of the files, and a twentieth for xz.
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"

truncate -s 16G share.img spare.img
mkfs.ext4 -q -E lazy_itable_init=1 share.img
mkfs.ext4 -q -E lazy_itable_init=1 spare.img
truncate -s "$SSD_SIZE" drive.img
sim_start card=share.img drive=drive.img spare=spare.img
SHARE=$(sim_attach card)
DRIVE=$(sim_attach drive ssd)
SPARE=$(sim_attach spare card)
mount_at "$SHARE" share -o noinit_itable
mount_at "$SPARE" scratch -o noinit_itable

# share_images ENTRIES ENDING PACKER...: plain.img, and on the share bootshift's own image of it and another's.
share_images() {
    sim_time card instant
    rm -f plain.img share/*.img.*
    sample_card 8G "$1"
    bootshift clone -qy card.img plain.img --shrink >/dev/null
    "${@:3}" <plain.img >"share/other.img.$2" &
    bootshift clone -qy plain.img "share/own.img.$2" --no-grow >/dev/null
    wait $!
    sync -f share
    sim timing card 200 110 200 110
}

# from_cold_share COMMAND...
from_cold_share() {
    local image
    wipefs -aqf "$DRIVE"
    for image in share/*.img.*; do dd if="$image" iflag=nocache count=0 status=none; done
    timed "$@"
}

bytes_on_scratch() { sync -f scratch && awk '{ printf "%.0f", $7 * 512 }' "/sys/block/${SPARE##*/}/stat"; }

# race IMAGE MOST UNPACKER...: prints a row, and adds to $verdicts.
race() {
    local before written peer
    # shellcheck disable=SC2016 # for the inner shell
    from_cold_share bash -eo pipefail -c '"${@:4}" <"$1" | dd of="$2" bs=4M iflag=fullblock oflag=direct conv=fsync
        dd if="$2" of=/dev/null bs=4M count="$3" iflag=direct,count_bytes' \
        - "share/$1" "$DRIVE" "$(stat -c %s plain.img)" "${@:3}"
    peer=$TOOK before=$(bytes_on_scratch)
    from_cold_share env TMPDIR="$WORK/scratch" "$BOOTSHIFT" --state-dir state clone -yJ "share/$1" "$DRIVE"
    assert_json '.verdict == "should-boot"'
    written=$(calculate "($(bytes_on_scratch) - $before) / 1048576")
    echo "| $1 | $(($(stat -c %s "share/$1") / 1000000)) | $peer | $TOOK | $written | $((PEAK / 1024)) |"
    verdicts+=("$1 ÷ ${*:3} and dd" "$(calculate "$TOOK / $peer")" "$2" "$1: MiB written to the card" "$written" 16)
}

verdicts=()
printf '| image | MB | peer, s | bootshift, s | MiB on the card | peak MiB |\n|-|-:|-:|-:|-:|-:|\n'
share_images $((SHORT ? ENTRIES / 4 : ENTRIES)) zst zstd -q
race own.img.zst 1.5 zstd -dc
race other.img.zst 2.5 zstd -dc
share_images $((SHORT ? ENTRIES / 20 : ENTRIES)) xz xz -1 -T1
race own.img.xz 1.5 xz -dc -T0
race other.img.xz 2.5 xz -dc -T0

verdict_heading
for ((at = 0; at < ${#verdicts[@]}; at += 3)); do
    verdict "${verdicts[@]:at:3}"
done
finish
