# shellcheck shell=bash
# The power fails while shutdown is catching up.
. "$ROOT/tests/boot/lib/lab.sh"

allocated_mib() { du -m "$1" | cut -f 1; }

# Returns with the board off, and the start of a 60 MiB file on the drive.
cut_power_during_catch_up() {
    local before deadline=$((SECONDS + PATIENCE))
    before=$(allocated_mib nvme.img)
    echo "0 systemctl reboot" >"$WORK/keyboard"
    until [ "$(allocated_mib nvme.img)" -gt $((before + 10)) ]; do
        if ! running || [ "$SECONDS" -ge "$deadline" ]; then board_failed "the catch-up did not copy the file"; fi
        sleep 0.05
    done
    pull_the_plug
    [ "$(allocated_mib nvme.img)" -lt $((before + 55)) ] || board_failed "the power cut came too late"
}

test_power_cut_in_the_catch_up_loses_nothing() {
    local sum written
    make_radxa_card card.img
    truncate -s 1G nvme.img
    power_on rock_pi_4 card=card.img nvme=nvme.img
    migrate_while_writing /dev/nvme0n1 full --no-bench
    sum=$(guest sh -c 'yes | head -c 60M >/srv/late && cksum /srv/late')
    cut_power_during_catch_up

    power_on rock_pi_4 card=card.img nvme=nvme.img
    assert_mounted / /dev/mmcblk0p1
    await_first_boot bootshift-first-boot.service
    assert_contains "$(login_message)" "the catch-up at shutdown did not finish"
    assert_every_commit

    # The next shutdown takes the move up again, unasked, and leaves the system's 100 MiB and more alone.
    start_guest_writer
    power_off
    written=$(console | tr -s '\n ' ' ' | sed -nE 's/.* ([0-9.]+) ([KM])iB written and read back.*/\1\2/p' | numfmt --from=iec)
    [ "$written" -lt $((70 << 20)) ] || board_failed "the catch-up wrote $written bytes, more than had changed"
    power_on rock_pi_4 card=card.img nvme=nvme.img
    assert_migrated /dev/nvme0n1p1
    assert_equal "$(guest cksum /srv/late)" "$sum" "the file that was cut short"
    power_off
    assert_clean nvme.img 1
}
