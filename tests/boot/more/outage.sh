# shellcheck shell=bash
# A server that has moved loses its drive for one boot.
. "$ROOT/tests/boot/lib/lived_in.sh"

STRANDED='HOLDS WRITES THAT THE DRIVE LACKS'

assert_ssh_only() {
    local boot
    assert_mounted / /dev/mmcblk0p1
    await_first_boot bootshift-first-boot.service
    expect 0 guest ssh -n -i /etc/ssh/ssh_host_ed25519_key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null \
        owner@192.0.2.1 'echo by ssh >written-in-the-outage'
    assert_equal "$(guest ps -eo comm= | sed -nE '/^(postgres|dockerd|containerd|cron)$/p')" "" "the services that run on old data"
    boot=$(guest cat /proc/sys/kernel/random/boot_id)
    assert_lacks "$(acknowledged)" "$boot"
}

assert_stranded_file_is_reported() {
    assert_mounted / /dev/nvme0n1p1
    await_first_boot bootshift-first-boot.service
    assert_contains "$(login_message)" "$STRANDED"
    assert_contains "$(guest bootshift status || true)" "$STRANDED"
    expect 4 guest bootshift diff /dev/mmcblk0
    assert_said /home/owner/written-in-the-outage
}

assert_nothing_is_reported() {
    await_first_boot
    assert_lacks "$(login_message)" "$STRANDED"
    expect 0 guest bootshift status
    assert_lacks "$(cat out err)" "$STRANDED"
}

assert_verify_names_a_service_that_fails() {
    expect 0 guest bootshift verify
    assert_lacks "$(cat out err)" lab-slow
    guest sh -c 'systemctl kill -s KILL lab-slow; until systemctl -q is-failed lab-slow; do sleep 0.5; done'
    assert_contains "$(guest bootshift verify 2>&1 || true)" lab-slow.service
}

test_an_outage_runs_ssh_only_and_is_reported() {
    start_home_server
    move_to_drive full --fallback ssh-only
    power_off

    power_on home_server card=card.img
    assert_ssh_only
    power_off

    power_on home_server nvme=nvme.img card=card.img
    assert_stranded_file_is_reported
    assert_every_write
    expect 0 guest bootshift verify --dismiss
    assert_nothing_is_reported

    restart
    assert_nothing_is_reported
    assert_verify_names_a_service_that_fails
}
