# shellcheck shell=bash disable=SC2016 # the guest's shell expands them
# Data partitions that device-mapper holds never bar the rest of the disk.
. "$ROOT/tests/boot/lib/encrypted.sh"

# Partition 3 is an open LUKS volume, and partition 4 lies under a mapping, as one of LVM does.
hold_partitions() {
    give_key_file
    expect 0 guest sh -exc 'printf %s "$0" >/run/key
        cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 /dev/mmcblk0p3 /run/key
        cryptsetup open --key-file /run/key /dev/mmcblk0p3 vault
        dmsetup create pool --table "0 16384 linear /dev/mmcblk0p4 2048"
        for name in vault pool; do
            mkfs.ext4 -q /dev/mapper/$name; mkdir /srv/$name; mount /dev/mapper/$name /srv/$name
        done
        echo "$1" >/srv/vault/first' "$PASSPHRASE" "$MARKER"
}

test_a_card_with_partitions_in_use_gets_a_nightly_spare() {
    make_vault_card bookworm
    truncate -s 1G card.img spare.img
    sfdisk -q --append card.img <<<$'start=512M, size=64M\nstart=576M, size=16M'
    power_on vault card=card.img nvme=spare.img
    hold_partitions
    expect 3 guest bootshift backup /dev/nvme0n1 --yes --key-file /run/passphrase
    assert_said 'Leave it off with --skip 4'
    expect 0 guest bootshift backup /dev/nvme0n1 --yes --key-file /run/passphrase --skip 4
    guest sh -c 'echo "$0" >/srv/vault/second' "$MARKER"
    expect 0 guest bootshift backup /dev/nvme0n1 --yes --key-file /run/passphrase
    power_off
    assert_no_plaintext spare.img

    power_on vault nvme=spare.img
    assert_mounted / /dev/nvme0n1p2
    expect 0 guest sh -exc 'test ! -e /dev/nvme0n1p4
        printf %s "$0" | cryptsetup open --key-file - /dev/nvme0n1p3 vault
        mount /dev/mapper/vault /srv/vault; test -s /srv/vault/first -a -s /srv/vault/second' "$PASSPHRASE"
}
