# shellcheck shell=bash disable=SC2016 # the guest's shell expands them
# A running system is encrypted as it moves, and then lives on: unlocked in each way, upgraded and backed up.
. "$ROOT/tests/boot/lib/encrypted.sh"

ALL=(nvme=nvme.img card=card.img)

# The second run has no passphrase, as under cron. The image is made with the kept key too.
back_up() {
    give_key_file
    expect 0 guest bootshift clone /dev/nvme0n1 /dev/vda --yes --json --key-file /run/passphrase
    assert_json '.verdict == "should-boot" and .consistency == "snapshot"'
    guest rm /run/passphrase
    write_marker nightly
    expect 0 guest bootshift backup /dev/vda --yes --json
    expect 0 guest sh -ec 'mkdir /run/spare; bootshift mount /dev/vda /run/spare; test -s "/run/spare/srv/$0-nightly"
        umount -R /run/spare' "$MARKER"
    expect 0 guest sh -ec 'mkfs.ext4 -q /dev/vdb; mount /dev/vdb /mnt; bootshift clone --shrink --yes /dev/nvme0n1 /mnt/small.img
        umount /mnt'
}

upgrade_and_start_unattended() {
    upgrade_vault_kernel
    restart
    assert_runs_upgraded_kernel
    assert_runs_encrypted /dev/nvme0n1p2
    assert_has_marker after
    assert_no_plaintext nvme.img
}

test_debian_12_is_unlocked_over_ssh_upgraded_backed_up_and_taken_back() {
    make_vault_card bookworm
    truncate -s 640M spare.img shelf.img
    power_on vault "${ALL[@]}"
    plug_in_cable
    encrypt_while_writing full --unlock ssh
    assert_json '.plan.partitions[1].cipher == "xchacha12,aes-adiantum-plain64"'
    assert_said 'ssh -t -p 2222 root@10.0.2.15 cryptroot-unlock'
    power_off
    save_disks
    start_unanswered "${ALL[@]}"

    restore_disks
    start_locked "${ALL[@]}" virtio=spare.img virtio2=shelf.img
    unlock_over_ssh
    assert_moved_in /dev/nvme0n1p2
    assert_has_marker after
    assert_contains "$(guest bootshift status)" UNENCRYPTED
    back_up
    upgrade_vault_kernel
    power_off
    assert_no_plaintext nvme.img spare.img shelf.img
    grep -qaF "$MARKER" card.img

    start_locked virtio=spare.img
    unlock_on_console
    assert_runs_encrypted /dev/vda2
    assert_has_marker nightly
    pull_the_plug

    start_locked "${ALL[@]}"
    unlock_over_ssh
    assert_runs_upgraded_kernel
    start_guest_writer
    expect 0 guest bootshift rollback --with-data --yes
    power_off
    power_on vault card=card.img
    assert_every_commit
    assert_has_marker nightly
    guest test ! -e /var/lib/bootshift/keys
}

test_debian_12_keeps_its_kernel_and_its_key_on_the_card_and_its_data_apart() {
    make_vault_card bookworm
    power_on vault card=card.img nvme=nvme.img
    encrypt_while_writing root-only --mode root-only --unlock card --root-size 320M --data /home
    restart
    assert_moved_in /dev/nvme0n1p2
    assert_contains "$(guest findmnt -no SOURCE /home)" /dev/mapper/
    upgrade_and_start_unattended
}

test_debian_13_is_unlocked_by_the_card_and_on_the_console_and_upgraded() {
    CPU=Westmere # which has AES
    make_vault_card trixie
    power_on vault "${ALL[@]}"
    encrypt_while_writing full --unlock card
    assert_json '.plan.partitions[1].cipher == "aes-xts-plain64"'
    power_off
    save_disks

    remove_card_key
    start_unanswered "${ALL[@]}"

    restore_disks
    remove_card_key
    start_locked "${ALL[@]}"
    unlock_on_console
    assert_moved_in /dev/nvme0n1p2

    restore_disks
    power_on vault "${ALL[@]}"
    assert_moved_in /dev/nvme0n1p2
    upgrade_and_start_unattended
}
