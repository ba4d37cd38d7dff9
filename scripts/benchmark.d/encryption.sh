#!/bin/bash
# What encryption costs. It needs device-mapper, so it runs in the guest of tests/boot, and compares within that one boot.
# shellcheck disable=SC2016 # the guest's shell expands them
# shellcheck source=scripts/lib/race.sh
. "$(dirname "$0")/../lib/race.sh"
# shellcheck source=tests/boot/lib/encrypted.sh
. "$ROOT/tests/boot/lib/encrypted.sh"

# timed_clone ARGUMENT...: sets TOOK to the milliseconds of the whole command.
timed_clone() {
    TOOK=$(guest bash -ec 'sync; echo 3 >/proc/sys/vm/drop_caches; began=${EPOCHREALTIME/.}
        bootshift clone --yes --json "$@" >/run/result; echo $(((${EPOCHREALTIME/.} - began) / 1000))' - "$@")
}

bytes_read_from() { guest awk '{ printf "%.0f", $3 * 512 }' "/sys/block/$1/stat"; }

measure_encryption() {
    local plain encrypted written allowed before read used
    give_key_file
    timed_clone /dev/mmcblk0 /dev/vda
    plain=$TOOK
    timed_clone /dev/mmcblk0 /dev/nvme0n1 --encrypt --unlock console --key-file /run/passphrase
    encrypted=$TOOK
    guest cat /run/result >result
    written=$(jq .bytes_written result)
    # Every byte is encrypted once, and decrypted once to be read back.
    allowed=$(guest cryptsetup benchmark --cipher "$(jq -r '.plan.partitions[1].cipher' result)" --key-size 256 |
        awk -v bytes="$written" 'END { printf "%.0f", 1000 * bytes / 1048576 * (1 / $(NF - 3) + 1 / $(NF - 1)) }')

    guest sh -ec 'dd if=/dev/zero of=/dev/vda bs=1M count=1 status=none; blockdev --rereadpt /dev/vda; udevadm settle'
    before=$(bytes_read_from nvme0n1)
    timed_clone /dev/nvme0n1 /dev/vda --key-file /run/passphrase
    read=$(($(bytes_read_from nvme0n1) - before))
    # As df counts them, with the header.
    used=$(guest sh -ec 'printf %s "$0" | cryptsetup open --key-file - --readonly /dev/nvme0n1p2 measured
        for device in /dev/nvme0n1p1 /dev/mapper/measured; do dumpe2fs -h $device 2>/dev/null; done
        cryptsetup close measured' "$PASSPHRASE" |
        awk '/^Block count/ { n += $3 } /^Free blocks/ { n -= $3 } /^Overhead clusters/ { n -= $3 }
            END { printf "%.0f", n * 4096 + 16777216 }')

    printf '| | |\n|-|-:|\n'
    printf '| %s | %s |\n' 'plain copy, ms' "$plain" '--encrypt, ms' "$encrypted" 'the cipher alone, ms' "$allowed" \
        'used on the encrypted source, MB' $((used / 1000000)) 'read from it, MB' $((read / 1000000))
    verdict_heading
    verdict 'read, in % of the used bytes' $((100 * read / used)) 110
    verdict '--encrypt, in % of the longer of the other two' $((100 * encrypted / (plain > allowed ? plain : allowed))) 115
}

# To as much data as the other parts copy.
fill_card() {
    local card
    truncate -s 2G card.img
    sfdisk -q -N 2 card.img <<<', +'
    card=$(attach card.img)
    resize2fs -f "${card}p2"
    mount_at "${card}p2" top
    head -c 900M /dev/urandom >top/srv/data
    unplug
}

{
    make_vault_card bookworm
    fill_card
    truncate -s 3G nvme.img spare.img
    # A board has a core to spare for the cipher, and a card that reads at 45 MB/s.
    PC=(qemu-system-x86_64 -M q35 -accel tcg -smp 2)
} >&2
power_on vault card=card.img,throttling.bps-read=45000000 nvme=nvme.img virtio=spare.img
measure_encryption
finish
