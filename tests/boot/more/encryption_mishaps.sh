# shellcheck shell=bash disable=SC2016 # the guest's shell expands them
# What befalls an owner who encrypts: a key file from Windows, a power cut, and a passphrase that is not at hand.
. "$ROOT/tests/boot/lib/encrypted.sh"

ALL=(nvme=nvme.img card=card.img virtio=spare.img)

give_notepad_file() { guest sh -c 'printf "\357\273\277%s\r\n" "$0" >/run/passphrase' "$PASSPHRASE"; }

# assert_card_says WORDS
assert_card_says() {
    assert_mounted / /dev/mmcblk0p2
    await_first_boot bootshift-first-boot.service
    assert_contains "$(login_message)" "$1"
}

lose_power_before_the_reboot() {
    give_notepad_file
    expect 0 guest bootshift migrate /dev/nvme0n1 --yes --no-bench --encrypt --unlock console --key-file /run/passphrase
    write_marker before-the-cut
    pull_the_plug
    power_on vault "${ALL[@]}"
    assert_card_says 'sudo bootshift catch-up'

    start_guest_writer
    restart
    assert_card_says 'sudo bootshift catch-up'
    assert_every_commit

    expect 3 guest bootshift catch-up --yes
    assert_said --key-file
    give_key_file
    expect 0 guest bootshift catch-up --yes --key-file /run/passphrase
    guest rm /run/passphrase
    start_guest_writer
    power_off
    start_locked "${ALL[@]}"
    unlock_on_console
    assert_moved_in /dev/nvme0n1p2
    assert_has_marker before-the-cut
}

# The firmware has passed the drive by for once.
start_the_card_beside_locked_disks() {
    power_on vault card=card.img nvme=nvme.img virtio=spare.img
    assert_card_says 'OLD CARD, not from the drive: the board did not start from the drive'
    expect 3 guest bootshift wipe --yes --discard --allow still-needed /dev/nvme0n1
    assert_said 'is locked, and may hold files'
    expect 3 guest bootshift migrate --yes /dev/nvme0n1
    assert_said 'may hold files'
    expect 3 guest bootshift backup --yes /dev/vda
    assert_said 'may hold files'
    give_key_file
    expect 3 guest bootshift backup --yes /dev/vda --key-file /run/passphrase
    assert_said "$MARKER-on-the-drive"
}

test_a_power_cut_and_a_missing_passphrase_lose_nothing() {
    make_vault_card bookworm
    truncate -s 640M spare.img
    power_on vault "${ALL[@]}"
    lose_power_before_the_reboot

    write_marker on-the-drive
    give_notepad_file
    expect 0 guest bootshift clone /dev/nvme0n1 /dev/vda --yes --key-file /run/passphrase
    power_off
    start_the_card_beside_locked_disks

    # The drive comes first again, and would wait for its passphrase for ever.
    expect 0 guest bootshift rollback --yes
    power_off
    power_on vault nvme=nvme.img card=card.img
    assert_mounted / /dev/mmcblk0p2
    give_key_file
    expect 4 guest bootshift diff /dev/nvme0n1 --key-file /run/passphrase
    assert_said "$MARKER-on-the-drive"
    pull_the_plug
    assert_no_plaintext nvme.img spare.img
}

# change_passphrase PARTITION OLD NEW: the new one is left in /run/passphrase.
change_passphrase() {
    guest sh -ec 'printf %s "$2" >/run/passphrase
        printf %s "$1" | cryptsetup luksChangeKey -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 --key-file - "$0" /run/passphrase' "$@"
}

# try_passphrase PARTITION PASSPHRASE
try_passphrase() { guest sh -c 'printf %s "$1" | cryptsetup open --test-passphrase --key-file - "$0"' "$@"; }

# assert_spare_holds PASSPHRASE MARKER: without bootshift's help.
assert_spare_holds() {
    expect 0 guest sh -exc 'udevadm settle; printf %s "$0" | cryptsetup open --readonly --key-file - /dev/vda2 spare
        e2fsck -fn /dev/mapper/spare
        mount -r /dev/mapper/spare /mnt; test -s "/mnt/srv/$1"; umount /mnt; cryptsetup close spare' "$1" "$MARKER-$2"
}

# kill_update_at WORDS
kill_update_at() {
    guest sh -c 'mkfifo /run/said; bootshift backup --yes /dev/vda >/dev/null 2>/run/said &
        { sed -n "/$0/q"; kill -9 $!; } </run/said; wait $!; test $? = 137 && rm /run/said
        until [ -z "$(losetup -j /dev/vda)$(pidof bootshift)" ]; do sleep 0.5; done' "$1"
}

move_with_a_key_on_the_card() {
    guest sh -c 'echo "$0" >/boot/key.txt; echo "$1" >/home/early' 'a key file' "$MARKER"
    local options=(/dev/nvme0n1 --yes --no-bench --encrypt --unlock card --root-size 320M --data /home)
    expect 3 guest bootshift migrate "${options[@]}" --key-file /boot/key.txt
    assert_said 'lies on partition 1, which is copied unencrypted'
    guest rm /boot/key.txt
    give_key_file
    expect 0 guest bootshift migrate "${options[@]}" --key-file /run/passphrase --json -v
    assert_lacks "$(cat out err)" "$PASSPHRASE"
    change_passphrase /dev/nvme0n1p2 "$PASSPHRASE" first
    start_guest_writer
    restart
    assert_moved_in /dev/nvme0n1p2

    expect 3 guest bootshift wipe --yes /dev/mmcblk0
    assert_said 'holds the key'
    expect 0 guest bootshift wipe -n --allow still-needed /dev/mmcblk0
    assert_said 'sudo shred -n 1 /dev/mmcblk0'
    expect 0 guest bootshift finish --yes
    assert_said 'must stay in'
    assert_said UNENCRYPTED
}

update_through_mishaps() {
    write_marker old
    guest sh -c 'echo first >/run/passphrase'
    expect 0 guest bootshift clone /dev/nvme0n1 /dev/vda --yes --key-file /run/passphrase

    change_passphrase /dev/nvme0n1p2 first second
    write_marker new
    kill_update_at 'Editing the boot files'
    assert_spare_holds first old
    kill_update_at 'Putting the new data'
    guest sh -c 'test -e /dev/vda2 || bootshift clone --update --yes /dev/vda'
    assert_spare_holds second new
    expect 2 try_passphrase /dev/vda2 first

    guest sh -c 'for key in /var/lib/bootshift/keys/*; do echo stale >"$key"; done'
    expect 3 guest bootshift backup --yes /dev/vda
    assert_said --key-file
    expect 0 guest bootshift backup --yes /dev/vda --key-file /run/passphrase

    guest cryptsetup luksErase -q /dev/nvme0n1p2
    expect 3 guest bootshift backup --yes /dev/vda --json
    local mend
    mend=$(jq -r .error.remedy out | sed 's/.*: sudo //')
    guest sh -c "$mend --pbkdf pbkdf2 --pbkdf-force-iterations 1000 /run/passphrase"
    try_passphrase /dev/nvme0n1p2 second
    assert_spare_holds second new
    assert_equal "$(guest dmesg | grep 'EXT4-fs error' || true)" "" "the kernel's complaints"
}

# The passphrase of /home is still the one that the move gave it.
go_back_with_a_locked_home() {
    guest sh -ec 'echo "$0" >/home/late; name=$(findmnt -no SOURCE /home); umount /home; cryptsetup close "$name"
        rm -r /etc/cryptsetup-keys.d/* /var/lib/bootshift/keys' "$MARKER"
    expect 3 guest bootshift rollback --with-data --yes
    assert_said 'partition 3 of /dev/nvme0n1 is encrypted'
    give_key_file
    expect 0 guest bootshift rollback --with-data --yes --key-file /run/passphrase
    start_guest_writer
    restart
    assert_mounted / /dev/mmcblk0p2
    assert_every_commit
    guest test -s /home/early -a -s /home/late -a ! -e /var/lib/bootshift/keys
}

test_changed_and_lost_keys_lose_nothing() {
    make_vault_card bookworm
    truncate -s 640M spare.img
    power_on vault "${ALL[@]}"
    move_with_a_key_on_the_card
    update_through_mishaps
    go_back_with_a_locked_home
    pull_the_plug
    assert_no_plaintext nvme.img spare.img
    assert_equal "$(grep -acF "$PASSPHRASE" card.img || true)" 0 "the passphrases on the card"
}

# From one encrypted drive to another and back, with a new passphrase each time.
move_on_and_back() {
    guest sh -c 'echo first >/boot/key.txt'
    expect 3 guest bootshift migrate /dev/nvme1n1 --yes --no-bench --key-file /boot/key.txt
    assert_said 'copied unencrypted'
    guest mv /boot/key.txt /run/passphrase
    expect 0 guest bootshift migrate /dev/nvme1n1 --yes --no-bench --key-file /run/passphrase
    change_passphrase /dev/nvme0n1p2 first second
    start_guest_writer
    restart
    assert_moved_in /dev/nvme1n1p2
    try_passphrase /dev/nvme1n1p2 second
    expect 2 try_passphrase /dev/nvme1n1p2 first

    change_passphrase /dev/nvme1n1p2 second third
    expect 0 guest bootshift rollback --with-data --yes
    try_passphrase /dev/nvme0n1p2 third
    expect 2 try_passphrase /dev/nvme0n1p2 second
}

test_a_new_passphrase_follows_the_system_between_encrypted_drives() {
    make_vault_card bookworm
    truncate -s 700M next.img
    power_on vault nvme=nvme.img card=card.img nvme4k=next.img
    guest sh -c 'echo first >/run/passphrase'
    expect 0 guest bootshift migrate /dev/nvme0n1 --yes --no-bench --encrypt --unlock card --key-file /run/passphrase
    write_marker before
    restart
    await_first_boot
    move_on_and_back
    start_guest_writer
    restart
    assert_runs_encrypted /dev/nvme0n1p2
    assert_every_commit
    assert_has_marker before
    expect 3 guest bootshift wipe --yes /dev/mmcblk0
    assert_said 'holds the key'
    pull_the_plug
    assert_no_plaintext nvme.img next.img
}

test_a_move_with_a_key_on_the_card_and_data_apart_is_resumed() {
    make_vault_card bookworm
    power_on vault nvme=nvme.img card=card.img
    local move='bootshift migrate /dev/nvme0n1 --yes --no-bench --encrypt --unlock card --root-size 320M --data /home --key-file /run/passphrase'
    guest sh -c 'echo "$0" >/home/early' "$MARKER"
    give_key_file
    expect 1 guest sh -c '$0 2>/run/progress &
        until grep -qs "Copying partition 1" /run/progress; do sleep 0.2; done; kill $!; wait $!' "$move"
    restart
    assert_mounted / /dev/mmcblk0p2
    give_key_file
    start_guest_writer
    expect 0 guest sh -c "$move --resume"
    restart
    assert_moved_in /dev/nvme0n1p2
    assert_contains "$(guest findmnt -no SOURCE /home)" /dev/mapper/
    guest test -s /home/early
    pull_the_plug
    assert_no_plaintext nvme.img
}
