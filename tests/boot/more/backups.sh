# shellcheck shell=bash disable=SC2016 # the guest's shell expands them
# A server's years in a few days of its clock: nightly images, a move, a file and a system brought back, and the end.
. "$ROOT/tests/boot/lib/lived_in.sh"

IMAGES=/srv/nas/board
UNIT=bootshift-backup-1.service

# The guest starts without bootshift, and has the host's build as a package with the real scripts.
install_host_build() {
    local script
    flock "$ROOT/Makefile" make -sC "$ROOT" -j"$(nproc)" install BUILD=build SANITIZE= DESTDIR="$WORK/package" \
        PREFIX=/usr UNITDIR=/lib/systemd/system
    strip package/usr/sbin/bootshift
    for script in postinst prerm postrm; do install -D "$ROOT/debian/$script" "package/DEBIAN/$script"; done
    printf '%s\n' 'Package: bootshift' 'Version: 1' 'Architecture: amd64' 'Maintainer: The lab <lab@bootshift.example>' \
        'Description: under test' >package/DEBIAN/control
    dpkg-deb --root-owner-group -Zgzip --build package root/srv/bootshift.deb >/dev/null
    cp -r "$(cached "$LAB/recipes/lived-in-modules")/modules/." root/usr/lib/modules
    depmod -b root "$(ls root/usr/lib/modules)"
}

day() { date -ud "$FIRST_DAY + $1 days" +%F; }

board_server_with_nas() {
    board_home_server "$@"
    QEMU+=(-rtc "base=$(day "$TODAY")T12:00:00" -drive "if=virtio,format=raw,cache=unsafe,file=nas.img")
}

# Every file of the system with its size and time, and every other name. What the server itself writes is in /var and /srv.
# The trial adds to the initramfs and takes that off again, so in /boot the content counts.
list_system() {
    guest find / -xdev \( -path /var -o -path /srv -o -path /tmp \) -prune -o \
        -type f -path '/boot/*' -printf '%p ' -exec md5sum {} ';' -o \
        -type f ! -path /swap -printf '%p %s %T@\n' -o -printf '%p %l\n' | LC_ALL=C sort
}

images() { guest ls "$IMAGES"; }

start_server() {
    make_lived_in_card card.img
    truncate -s 2G nvme.img
    truncate -s 4G nas.img
    mkfs.xfs -q -L nas nas.img
    power_on server_with_nas nvme=nvme.img card=card.img
    assert_lived_in
    expect 0 guest sh -ec "mkdir /srv/nas; echo 'LABEL=nas /srv/nas xfs nofail 0 0' >>/etc/fstab
        systemctl daemon-reload; systemctl start srv-nas.mount; mkdir $IMAGES"
    list_system >untouched
    expect 0 guest dpkg -i /srv/bootshift.deb
}

# await_backup DAY: the timer's run of that day.
await_backup() {
    expect 0 guest sh -c 'until ls "$1/backup-$2"-* || systemctl -q is-failed "$0"; do sleep 2; done 2>/dev/null
        while systemctl -q is-active "$0"; do sleep 1; done
        journalctl -b -o cat -n 25 -u "$0" >&2
        ! systemctl -q is-failed "$0"' $UNIT $IMAGES "$(day "$1")"
    grep -E '^(Updated|Copied|Writers were)' err | tail -n 2 >&2
}

set_clock() {
    TODAY=$1
    guest date -us "$(day "$1") $2" >/dev/null
}

backup_message() { guest bash -ic '. /etc/profile.d/bootshift-backup.sh' 2>/dev/null | tr -d '\n'; }

back_up_for_three_days() {
    guest sh -c 'echo "the only copy" >/srv/letter && mkdir /srv/scratch && echo big >/srv/scratch/file'
    expect 0 guest bootshift backup $IMAGES --keep 3 --every daily --exclude /srv/scratch --yes
    grep -E '^(Copied|Writers were)' out >&2
    guest rm /srv/letter
    for night in 1 2; do
        set_clock $night 03:29:57
        await_backup $night
    done
    assert_equal "$(images | cut -c 8-17 | xargs)" "$(day 0) $(day 1) $(day 2)" "the days of the images"
    assert_equal "$(backup_message)" ""
}

get_the_letter_back() {
    expect 0 guest sh -exc "bootshift mount $IMAGES/$(images | head -n 1) /mnt
        cp -a /mnt/srv/letter /srv/letter
        umount -R /mnt
        while pgrep -x mount-holder; do sleep 0.2; done"
    assert_equal "$(guest cat /srv/letter)" 'the only copy'
    assert_no_loop_device
}

miss_a_night() {
    guest sh -c 'systemctl stop srv-nas.mount && systemctl mask --runtime srv-nas.mount'
    set_clock 3 03:29:57
    guest sh -c "until systemctl -q is-failed $UNIT; do sleep 1; done"
    assert_contains "$(backup_message)" 'HAS FAILED'
    assert_contains "$(guest bootshift status)" '/srv/nas is not mounted'
    assert_equal "$(guest ls -A /srv/nas)" "" "what is in the directory beneath"
}

# The board stays off over the next night, so its first boot from the drive has a backup to make up for.
move_with_the_backups() {
    expect 0 guest bootshift migrate /dev/nvme0n1 --yes --no-bench --mode full
    await_writers
    TODAY=4
    restart
    assert_mounted / /dev/nvme0n1p1
    await_first_boot
    assert_every_write
    await_backup 4
    assert_said 'Updated from /dev/nvme0n1'
    assert_equal "$(images | cut -c 8-17 | xargs)" "$(day 1) $(day 2) $(day 4)" "the days of the images"
    expect 0 guest bootshift status --json
    assert_json '.backups[0] | .last_result == "ok" and (.overdue | not)'
    assert_equal "$(backup_message)" ""
}

finish_and_purge() {
    expect 0 guest bootshift finish --yes --json
    assert_json '.card_needed == false and .only_on_card == []'
    expect 0 guest dpkg --purge bootshift
    list_system >purged
    assert_equal "$(sort untouched purged | uniq -u | cut -d ' ' -f 1 | sort -u | xargs)" \
        '/boot/extlinux/extlinux.conf /etc/fstab' "what differs from the untouched system"
    assert_equal "$(guest find / -xdev -name '*bootshift*')" /srv/bootshift.deb "what is named after bootshift"
    # The lab's own units name one, which systemd then lists as not found.
    assert_equal "$(guest systemctl list-units --state=loaded,failed --no-legend 'bootshift*')" "" "the units that are left"
    assert_booted_cleanly
    power_off
}

boot_the_restored_backup() {
    local newest
    mount_at nas.img nas -o loop,ro
    newest=$(find nas/board -name 'backup-*' | sort | tail -n 1)
    truncate -s 3G restored.img
    expect 0 bootshift clone --yes "$newest" restored.img
    umount nas
    power_on server_with_nas nvme=restored.img
    assert_mounted / /dev/nvme0n1p1
    await_writers
    assert_booted_cleanly
    assert_equal "$(guest cat /srv/letter)" 'the only copy'
    expect 1 guest test -e /srv/scratch/file
    expect 0 guest systemctl is-active bootshift-backup-1.timer
}

test_backups_follow_a_move_and_finish_leaves_no_trace() {
    FIRST_DAY=$(date -ud tomorrow +%F) TODAY=0
    start_server
    back_up_for_three_days
    get_the_letter_back
    miss_a_night
    move_with_the_backups
    finish_and_purge
    boot_the_restored_backup
}
