# shellcheck shell=bash disable=SC2016 # the guest's shell expands them
# A home server in use: its card, and what must be true of it after each move. Its board is home_server.
. "$ROOT/tests/boot/lib/lab.sh"

# Each names its lines "WRITER BOOT_ID NUMBER". Those in SAVERS end with "WRITER BOOT_ID saved" after SIGTERM.
WRITERS=(postgresql cron session slow container short-lived)
SAVERS=(cron slow container)

# A plain build, since the guest has no sanitizers' libraries; or the program in $GUEST_BOOTSHIFT.
install_host_build() {
    flock "$ROOT/Makefile" make -sC "$ROOT" -j"$(nproc)" install BUILD=build SANITIZE= DESTDIR="$WORK/root" PREFIX=/usr
    [ -z "${GUEST_BOOTSHIFT:-}" ] || install "$GUEST_BOOTSHIFT" root/usr/sbin/bootshift
}

pose_as_rock_pi_4() {
    mkdir -p root/srv/devicetree/base
    printf '%s\0' "Radxa ROCK Pi 4B" >root/srv/devicetree/base/model
    printf '%s\0' radxa,rockpi4b radxa,rockpi4 rockchip,rk3399 >root/srv/devicetree/base/compatible
    cp /usr/lib/u-boot/qemu_arm64/u-boot.bin root/srv # which would try NVMe before the card
    systemctl -q --root root enable lab-identity.service lab-spi-flash.service
}

add_writers() {
    install -d -m 1777 root/srv/lab
    install -D -t root/srv/container/bin root/usr/bin/busybox root/usr/local/bin/lab-lines
    for tool in sh cat dd sleep sync tee; do ln -s busybox "root/srv/container/bin/$tool"; done
    install -D -m 644 root/etc/ssh/ssh_host_ed25519_key.pub root/home/owner/.ssh/authorized_keys
    echo '@reboot /usr/local/bin/lab-lines cron 4 >/dev/null 2>&1' | chroot root crontab -u owner -
    systemctl -q --root root enable lab-{slow,session,commits,containers}.service
}

# make_lived_in_card IMAGE: laid out as Radxa OS does it. Also makes data.img.
make_lived_in_card() {
    local guest
    guest=$(cached "$LAB/recipes/lived-in-guest")
    cp -a "$guest/root" root
    cp -r "$LAB"/{,lived-in-}overlay/. root
    install_host_build
    pose_as_rock_pi_4
    add_writers
    ! declare -F equip_server >/dev/null || equip_server
    systemctl -q --root root add-wants sysinit.target lab-agent.service # also where only SSH is started
    systemctl -q --root root enable systemd-networkd.service
    systemctl -q --root root mask {serial-,}getty@.service {systemd-networkd-wait-online,e2scrub_reap,modprobe@}.service
    # Zeroes would become holes, which a swap file may not have.
    (umask 077 && head -c 16M /dev/urandom >root/swap && mkswap -q root/swap)
    cat >root/etc/fstab <<END
UUID=$ROOT_UUID / ext4 defaults 0 1
/swap none swap sw 0 0
LABEL=data /srv/data ext4 nofail,x-systemd.requires=lab-spin-up.service 0 0
END
    KERNEL=$(echo root/boot/vmlinuz-*) INITRD=$(echo root/boot/initrd.img-*)
    extlinux_conf root/boot /boot "UUID=$ROOT_UUID"
    sed -i 's/ttyAMA0/ttyS0/; s/ apparmor=0//' root/boot/extlinux/extlinux.conf
    make_disk "$1" 1G <<<$'label: gpt\nstart=16M, type=linux, name=rootfs, attrs=LegacyBIOSBootable'
    head -c 200000 /dev/urandom | put_loader "$1" 64
    make_ext4 "$1" 1 root -L rootfs -U "$ROOT_UUID"
    mke2fs -q -t ext4 -L data data.img 16M >/dev/null
}

# Only whole lines: QEMU may be writing one.
acknowledged() { sed -n 's/\r$//p' acknowledgements; }

# Waits until every writer has acknowledged another line, and sets LAST_BOOT to the ID of this boot.
await_writers() {
    local writer before deadline=$((SECONDS + PATIENCE))
    LAST_BOOT=$(guest cat /proc/sys/kernel/random/boot_id)
    before=$(acknowledged | wc -l)
    for writer in "${WRITERS[@]}"; do
        until [[ $(acknowledged | tail -n +$((before + 1))) == *"$writer $LAST_BOOT "* ]]; do
            [ "$SECONDS" -lt "$deadline" ] || board_failed "nothing is acknowledged by $writer"
            sleep 0.5
        done
    done
}

# The control: the server is what the stories say it is.
assert_lived_in() {
    await_writers
    assert_booted_cleanly
    expect 0 guest sh -exc '
        systemctl start srv-data.mount
        findmnt -t tmpfs /var/log
        test -d /var/log/journal/0123456789abcdef0123456789abcdef
        grep ^/swap /proc/swaps
        grep "docker-default (enforce)" /sys/kernel/security/apparmor/profiles
        grep cron.service "/proc/$(pgrep -o -f "^/bin/busybox sh /usr/local/bin/lab-lines cron")/cgroup"
        grep "session-.*scope" "/proc/$(pgrep -o -f "^/bin/busybox sh /usr/local/bin/lab-lines session")/cgroup"'
}

# Every line that was ever acknowledged, and the states that the boot in LAST_BOOT had to save.
assert_every_write() {
    local lost
    { acknowledged && printf "%s $LAST_BOOT saved\n" "${SAVERS[@]}"; } | sort -u >wanted
    guest sh -c 'cat /srv/lab/* && runuser -u postgres lab-commits list' | sort -u >arrived
    lost=$(comm -23 wanted arrived)
    echo "$(wc -l <wanted) writes wanted" >&2
    assert_equal "$lost" "" "the lost writes"
}

# The journal came over closed, and with the last words of the boot in LAST_BOOT.
assert_journal_is_whole() {
    assert_lacks "$(guest sh -c 'dmesg; journalctl -b -u systemd-journald')" 'corrupted or uncleanly shut down'
    assert_equal "$(guest find /var/log/journal /var/hdd.log/journal -name '*~')" "" "the journals set aside as damaged"
    # A file that is being written may seem corrupt, so only those that have been rotated are verified.
    guest sh -c 'journalctl --rotate && journalctl --verify --file "/var/log/journal/*/*@*"'
    assert_contains "$(guest journalctl -o cat -b "${LAST_BOOT//-/}" -u lab-slow)" Stopped
}

assert_no_loop_device() { assert_equal "$(guest losetup -a)" "" "the loop devices"; }

# restart_onto DEVICE: with every writer at work, and with nothing lost.
restart_onto() {
    assert_no_loop_device
    await_writers
    restart
    assert_equal "$(guest findmnt -nvo SOURCE /)" "$1" "the root's device"
    await_first_boot
    assert_every_write
    expect 0 guest bootshift verify --json
    assert_json ".root.device == \"$1\""
    assert_no_loop_device
    assert_journal_is_whole
    await_writers
}

# start_home_server: on a new card, with a blank drive.
start_home_server() {
    make_lived_in_card card.img
    truncate -s 2G nvme.img
    power_on home_server nvme=nvme.img card=card.img
    assert_lived_in
}

# move_to_drive MODE [OPTION...]
move_to_drive() {
    expect 0 guest bootshift migrate /dev/nvme0n1 --yes --json --no-bench --mode "$@"
    assert_json ".verified and .switch.mode == \"$1\""
    restart_onto /dev/nvme0n1p1
    assert_json '.migration.state == "confirmed"'
}

# there_and_back_and_there MODE
there_and_back_and_there() {
    start_home_server
    move_to_drive "$1"
    expect 0 guest bootshift rollback --with-data --yes
    restart_onto /dev/mmcblk0p1
    move_to_drive "$1"
}
