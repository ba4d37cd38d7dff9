# shellcheck shell=bash disable=SC2016 # the guest's shell expands them
# A PC that poses as a ROCK Pi 4, on a card that is ready to be encrypted; and unlocking it. Its board is vault.
. "$ROOT/tests/boot/lib/lived_in.sh"

PASSPHRASE='correct horse battery'
PROMPT='Please unlock disk|Please enter passphrase'
MARKER='seen-only-in-plaintext'
CPU=qemu64 # which has no AES
MORE_ARGUMENTS=

# It boots the first of the disks whose first partition has an extlinux.conf. Its network reaches nothing, and
# only this machine's loopback reaches its port 2222.
board_vault() {
    local disk config file
    for disk; do
        disk=${disk#*=} disk=${disk%%,*}
        config=$(read_file "$disk" 1 /extlinux/extlinux.conf 2>/dev/null) && break
    done
    [ -n "$config" ] || fail "no disk has an extlinux.conf: $*"
    for file in linux initrd; do
        read_file "$disk" 1 "$(awk -v key=$file '$1 == key { print $2; exit }' <<<"$config")" >loaded.$file
    done
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])' >ssh.port
    QEMU=("${PC[@]}" -cpu "$CPU" -m 768 -vga none -kernel loaded.linux -initrd loaded.initrd
        -append "$(sed -n 's/^\s*append //p' <<<"$config" | head -n 1) $MORE_ARGUMENTS"
        -netdev "user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:$(<ssh.port)-:2222" -device "virtio-net-pci,netdev=net,romfile=")
    plug "${@/#card=/sdhci=}"
}

# make_vault_card SUITE: card.img, with /boot on partition 1, and a blank nvme.img.
make_vault_card() {
    cp -a "$(cached "$LAB/recipes/crypt-guest" "$1")/root" root
    cp -r "$LAB/overlay/." root
    cp "$LAB/lived-in-overlay/etc/systemd/system/lab-identity.service" root/etc/systemd/system
    cp -r "$(cached "$LAB/recipes/crypt-kernel" "$1")" root/srv/kernel
    install_host_build
    strip root/usr/sbin/bootshift
    pose_as_rock_pi_4
    systemctl -q --root root enable lab-agent.service
    systemctl -q --root root mask {serial-,}getty@.service {getty-static,e2scrub_reap,modprobe@,ldconfig}.service \
        {apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all,fstrim}.timer
    ssh-keygen -q -t ed25519 -N '' -f owner.key
    install -D -m 600 owner.key.pub root/root/.ssh/authorized_keys

    if [ "$1" = bookworm ]; then
        # With no network device, dropbear's script holds the boot up for a minute and then spins for ever.
        printf '%s\n' virtio_pci virtio_net >>root/etc/initramfs-tools/modules
        chroot root update-initramfs -u >&2
    else
        ln -s libaio.so.1t64 root/usr/lib/x86_64-linux-gnu/libaio.so.1 # for a build made on Debian 12
        # As bootshift's refusal advises. In the guest it would take minutes.
        echo 'add_dracutmodules+=" systemd-cryptsetup "' >root/etc/dracut.conf.d/crypt.conf
        unshare --mount sh -c 'mount -t proc proc root/proc && chroot root dracut -q --force --no-hostonly --kver "$0"' "$(ls root/usr/lib/modules)"
    fi
    mv root/boot boot
    mkdir root/boot
    KERNEL=$(echo boot/vmlinuz-*) INITRD=$(echo boot/initrd.img-*)
    extlinux_conf boot "" PARTUUID=5e3da3da-02
    sed -i 's/ttyAMA0/ttyS0/' boot/extlinux/extlinux.conf
    printf '%s\n' U_BOOT_ALTERNATIVES=default "U_BOOT_PARAMETERS='rw rootwait console=ttyS0 $ARGUMENTS'" >root/etc/default/u-boot
    printf '%s\n' 'PARTUUID=5e3da3da-01 /boot ext4 defaults 0 2' 'PARTUUID=5e3da3da-02 / ext4 defaults 0 1' >root/etc/fstab
    make_disk card.img 512M <<<$'label: dos\nlabel-id: 0x5e3da3da\nstart=8192, size=124M, type=83, bootable\nstart=128M, type=83'
    make_ext4 card.img 1 boot
    make_ext4 card.img 2 root
    truncate -s 640M nvme.img
}

# Only in memory, as the passphrase that an owner types would be.
give_key_file() { guest sh -c 'echo "$0" >/run/passphrase' "$PASSPHRASE"; }

# write_marker NAME: in a file's name and in its content.
write_marker() { guest sh -c 'yes "$0" 2>/dev/null | head -n 5000 >"/srv/$0-$1" && sync' "$MARKER" "$1"; }
assert_has_marker() { guest test -s "/srv/$MARKER-$1"; }

# assert_no_plaintext IMAGE...
assert_no_plaintext() {
    local image
    for image; do
        assert_equal "$(grep -acF -e "$MARKER" -e "$PASSPHRASE" "$image" || true)" 0 "the plaintext in $image"
    done
}

# start_locked SLOT=IMAGE...: up to the question for the passphrase.
start_locked() {
    BOARD=vault DISKS=("$@")
    defer pull_the_plug
    start_qemu
    await "$PROMPT|^@@ready|$STUCK"
    console_shows "$PROMPT" || board_failed "nothing asks for the passphrase"
}

await_start() {
    await "^@@ready|$STUCK"
    console_shows '^@@ready' || board_failed "the board did not start"
    assert_lacks "$(console)" "$PASSPHRASE"
}

unlock_on_console() {
    sleep 1 # the question comes a moment before the echo is turned off
    echo "$PASSPHRASE" >"$WORK/keyboard"
    await_start
}

ssh_to_initramfs() {
    printf %s "$PASSPHRASE" | ssh -F /dev/null -i owner.key -p "$(<ssh.port)" -o BatchMode=yes -o StrictHostKeyChecking=no \
        -o UserKnownHostsFile=/dev/null -o ConnectTimeout=30 root@127.0.0.1 cryptroot-unlock
}

ssh_has_unlocked() { console_shows 'set up successfully' || ssh_to_initramfs >&2; }

unlock_over_ssh() {
    wait_until "$PATIENCE" ssh_has_unlocked
    await_start
}

# assert_runs_encrypted PARTITION
assert_runs_encrypted() {
    assert_equal "$(guest sh -c 'lsblk -nslpo NAME,TYPE "$(findmnt -no SOURCE /)"' | awk 'NR == 1 { print $2 } NR == 2 { print $1 }' | xargs)" \
        "crypt $1" "what is under the root"
}

# assert_moved_in PARTITION: as assert_migrated, to an encrypted root.
assert_moved_in() {
    assert_runs_encrypted "$1"
    await_first_boot
    assert_every_commit
    expect 0 guest bootshift verify --json
    assert_json ".root.device == \"$1\" and .migration.state == \"confirmed\""
}

# What the maintainer scripts of Debian's kernel packages do.
upgrade_vault_kernel() {
    expect 0 guest sh -exc 'old=$(uname -r) new=$(ls /srv/kernel/usr/lib/modules)
        mv /srv/kernel/boot/* /boot
        mv "/srv/kernel/usr/lib/modules/$new" /usr/lib/modules
        depmod "$new"
        rm -r /boot/*-"$old" "/usr/lib/modules/$old"
        run-parts --exit-on-error --arg="$new" --arg="/boot/vmlinuz-$new" /etc/kernel/postinst.d'
}

assert_runs_upgraded_kernel() { assert_contains "$(guest uname -r)" -rt-; }

save_disks() { mkdir -p saved && cp --sparse=always card.img nvme.img acknowledged saved; }
restore_disks() { pull_the_plug && cp --sparse=always saved/* .; }

# With the address that QEMU's DHCP server gives the initramfs.
plug_in_cable() {
    guest sh -ec 'cd /sys/class/net; set -- e*; busybox ip link set "$1" up; busybox ip address add 10.0.2.15/24 dev "$1"'
}

# start_unanswered SLOT=IMAGE...: nobody gives the passphrase, and the trial's wait is short.
start_unanswered() {
    MORE_ARGUMENTS=bootshift.unlock=5 start_locked "$@"
    await_start
    assert_fell_back /dev/mmcblk0p2 "nobody unlocked the drive"
}

# encrypt_while_writing MODE OPTION...
encrypt_while_writing() {
    give_key_file
    write_marker before
    migrate_while_writing /dev/nvme0n1 "$1" --no-bench --encrypt --key-file /run/passphrase "${@:2}"
    assert_lacks "$(cat out err)" "$PASSPHRASE"
    guest rm /run/passphrase
    write_marker after
}

remove_card_key() { debugfs -w -R 'rm /etc/bootshift/card.key' "card.img?offset=$(partition_start card.img 2)"; }
