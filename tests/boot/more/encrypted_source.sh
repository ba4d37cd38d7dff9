# shellcheck shell=bash disable=SC2016 # the guest's shell expands them
# A system that its owner encrypted without bootshift is moved, backed up and restored.
. "$ROOT/tests/boot/lib/encrypted.sh"

SECOND='the spare passphrase'
LUKS_UUID=0c0ffee0-1111-4222-8333-444444444444
TOKEN='{"type":"owners-token","keyslots":["1"]}'
QUICK=(--pbkdf pbkdf2 --pbkdf-force-iterations 1000)

# Puts root/ into a LUKS2 volume with two passphrases and a token, as partition 2 of card.img.
seal_root() {
    mke2fs -q -t ext4 -b 4096 -d root volume 368M >/dev/null
    truncate -s 384M volume
    printf %s "$PASSPHRASE" >first.key
    printf %s "$SECOND" >second.key
    cryptsetup reencrypt -q --encrypt --reduce-device-size 16M "${QUICK[@]}" --key-file first.key volume
    cryptsetup luksUUID -q --uuid $LUKS_UUID volume
    cryptsetup luksAddKey -q "${QUICK[@]}" --key-file first.key volume second.key
    cryptsetup token import volume <<<"$TOKEN"
    dd if=volume of=card.img bs=1M seek=128 conv=notrunc status=none
}

# card.img, as Debian's own guide would leave it; luks1.img, the same in the older format; and plain.img.
make_cards() {
    make_vault_card bookworm
    cp --sparse=always card.img plain.img
    echo "$MARKER" >"root/srv/$MARKER-before"
    echo "root_crypt UUID=$LUKS_UUID none luks,discard" >root/etc/crypttab
    sed -i 's|PARTUUID=5e3da3da-02|/dev/mapper/root_crypt|' root/etc/fstab boot/extlinux/extlinux.conf
    # In a chroot, Debian's hook cannot tell that the root needs this line.
    install /dev/stdin root/etc/initramfs-tools/hooks/table <<<$'#!/bin/sh\n[ "$1" = prereqs ] || cp /etc/crypttab "$DESTDIR/cryptroot"'
    mv boot/* root/boot
    chroot root update-initramfs -u >&2
    mv root/boot/* boot
    rm root/etc/initramfs-tools/hooks/table
    make_ext4 card.img 1 boot
    seal_root
    cp --sparse=always card.img luks1.img
    cryptsetup token remove --token-id 0 volume
    cryptsetup convert -q --type luks1 volume
    dd if=volume of=luks1.img bs=1M seek=128 conv=notrunc status=none
}

# typing COMMAND ANSWER...: on a terminal, which echoes whatever is not hidden.
typing() {
    guest sh -c ': >/run/screen
        for answer; do
            until [ "$(grep -cE "([Pp]assphrase.*|again): .?$" /run/screen)" -gt $((asked)) ]; do sleep 0.3; done
            asked=$((asked + 1))
            echo "$answer"
        done | script -qefc "$0" /run/screen' "$@"
}

# assert_has_own_header PARTITION: with another UUID than the card's, and both of its passphrases.
assert_has_own_header() {
    assert_lacks "$(guest cryptsetup luksUUID "$1")" $LUKS_UUID
    guest sh -ec 'for each; do printf %s "$each" | cryptsetup open --test-passphrase "$0"; done' "$1" "$PASSPHRASE" "$SECOND"
}

# The timer's run has no passphrase. The restore has no kept key, as on another computer.
back_up_and_restore() {
    expect 0 guest sh -ec 'mkfs.ext4 -q /dev/vda; mount /dev/vda /mnt; mkdir /run/image
        bootshift backup /mnt/system.img.zst --every daily --yes
        rm /mnt/system.img.zst
        systemctl start bootshift-backup-1; while systemctl -q is-active bootshift-backup-1; do sleep 1; done
        bootshift mount /mnt/system.img.zst /run/image; test -s "/run/image/srv/$0-after"; umount -R /run/image' "$MARKER"
    expect 3 guest bootshift verify /mnt/system.img.zst --state-dir /run/elsewhere
    expect 0 typing 'bootshift clone /mnt/system.img.zst /dev/vdb --yes --state-dir /run/elsewhere' "$PASSPHRASE"
    assert_lacks "$(tr '\r' '\n' <out | grep 'Passphrase of')" % # the meter's line
    guest umount /mnt
}

encrypt_in_two_runs() {
    local clone='bootshift clone /dev/vdc /dev/vdd --encrypt --unlock console --yes'
    expect 3 typing "$clone" "$PASSPHRASE" "$SECOND"
    assert_said 'the two passphrases differ'
    expect 1 guest sh -c '$0 --key-file /run/passphrase 2>/run/progress &
        until grep -qs "Copying partition 1" /run/progress; do sleep 0.2; done; kill $!; wait $!' "$clone"
    expect 0 typing "$clone --resume" "$PASSPHRASE" "$PASSPHRASE"
    assert_lacks "$(<out)" "$PASSPHRASE"
    grep -qE ' ([0-9.]+ KiB|[0-9.]{3,4} MiB) written' out || fail "the root was written again: $(<out)"
    guest sh -c "cd /run && $(grep -o 'cryptsetup luksHeaderBackup.*FILE' out) && cryptsetup open --test-passphrase FILE <passphrase"
}

test_an_encrypted_system_is_moved_backed_up_and_restored() {
    CPU=Westmere
    make_cards
    truncate -s 640M spare.img luks1-copy.img plain-copy.img
    truncate -s 2G shelf.img
    start_locked nvme=nvme.img card=card.img
    unlock_on_console
    start_guest_writer
    expect 0 typing 'bootshift migrate /dev/nvme0n1 --yes --no-bench' wrong "$SECOND"
    write_marker after
    power_off

    start_locked nvme=nvme.img card=card.img virtio=shelf.img virtio2=spare.img
    unlock_on_console
    assert_moved_in /dev/nvme0n1p2
    back_up_and_restore
    power_off
    assert_no_plaintext nvme.img shelf.img spare.img

    start_locked nvme=spare.img virtio=luks1.img virtio2=luks1-copy.img virtio3=plain.img virtio4=plain-copy.img
    unlock_on_console
    assert_runs_encrypted /dev/nvme0n1p2
    assert_has_marker after
    assert_has_own_header /dev/nvme0n1p2
    assert_equal "$(guest cryptsetup token export --token-id 0 /dev/nvme0n1p2)" "$TOKEN" "the token"
    give_key_file
    expect 0 guest bootshift clone /dev/vda /dev/vdb --yes --key-file /run/passphrase
    assert_has_own_header /dev/vdb2
    encrypt_in_two_runs
}

# As Fedora's installer does it: only the kernel's arguments unlock the root, and they give it its name.
make_dracut_card() {
    local name=luks-$LUKS_UUID
    make_vault_card trixie
    echo "$name UUID=$LUKS_UUID none discard" >root/etc/crypttab
    sed -i "s|PARTUUID=5e3da3da-02|/dev/mapper/$name|; s|rootwait|& rd.luks.uuid=$name|" \
        root/etc/{fstab,default/u-boot} boot/extlinux/extlinux.conf
    make_ext4 card.img 1 boot
    seal_root
}

test_a_system_that_dracut_unlocks_is_moved_upgraded_and_backed_up() {
    CPU=Westmere
    make_dracut_card
    truncate -s 640M spare.img
    start_locked nvme=nvme.img card=card.img
    unlock_on_console
    give_key_file
    migrate_while_writing /dev/nvme0n1 full --no-bench --key-file /run/passphrase
    power_off

    start_locked nvme=nvme.img card=card.img virtio=spare.img
    unlock_on_console
    assert_moved_in /dev/nvme0n1p2
    expect 0 guest bootshift backup /dev/vda --yes
    upgrade_vault_kernel
    write_marker nightly
    expect 0 guest bootshift backup /dev/vda --yes
    power_off
    assert_no_plaintext nvme.img spare.img

    start_locked nvme=spare.img card=card.img virtio=nvme.img
    unlock_on_console
    assert_runs_encrypted /dev/nvme0n1p2
    assert_runs_upgraded_kernel
    assert_has_marker nightly
}
