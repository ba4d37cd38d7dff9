# shellcheck shell=bash
# What the host can tell about a running board without bootshift's help.

# assert_mounted MOUNT_POINT DEVICE
assert_mounted() {
    assert_equal "$(guest findmnt -no SOURCE "$1")" "$2" "the device at $1"
}

# Waits for the end of the boot. No unit may have failed.
assert_booted_cleanly() {
    assert_equal "$(guest systemctl is-system-running --wait || guest journalctl -b -p warning -n 20)" running "the system's state"
}

# An overrun by the emulated drive would otherwise show as a rare oops. Needs slub_debug for that cache.
assert_sense_buffers_intact() {
    guest sh -c 'echo 1 >/sys/kernel/slab/scsi_sense_cache/validate'
    assert_equal "$(guest dmesg | grep -F 'BUG scsi_sense_cache' || true)" "" "the kernel's complaints"
}

# Sets COMMITS to the number made so far.
start_guest_writer() {
    guest systemd-run -q --unit writer /usr/local/bin/lab-writer
    COMMITS=$(guest sh -c 'until [ -s /srv/writer/ledger ]; do sleep 0.2; done; wc -l </srv/writer/ledger')
}

# The writer's files must be whole, and from an instant after start_guest_writer.
assert_writer_survived() {
    local commits
    commits=$(guest lab-writer check)
    [ "$commits" -gt "$COMMITS" ] || fail "$commits commits on the copy, and $COMMITS before it began"
}

# migrate_while_writing TARGET MODE [OPTION...]: on the default source, the running system.
migrate_while_writing() {
    guest udevadm wait --timeout 120 "$1"
    start_guest_writer
    expect 0 guest bootshift migrate "$1" --yes --json "${@:3}"
    assert_json '.consistency == "snapshot" and .verified'
    assert_json ".switch.mode == \"$2\""
}

# The first-boot unit is no part of the boot's transaction, so it needs a wait of its own.
await_first_boot() {
    assert_booted_cleanly
    guest sh -c 'while systemctl -q is-active bootshift-first-boot; do sleep 0.5; done'
    assert_booted_cleanly
}

login_message() { guest bash -ic '. /etc/profile.d/bootshift.sh' 2>/dev/null | tr -d '\n'; }

# assert_migrated DEVICE: the root is there, whole, and past its trial; and bootshift agrees.
assert_migrated() {
    assert_mounted / "$1"
    await_first_boot
    assert_writer_survived
    expect 0 guest bootshift verify --json
    assert_json ".root.device == \"$1\" and .migration.state == \"confirmed\""
}

# assert_fell_back DEVICE REASON: the card's root runs again, and says why.
assert_fell_back() {
    assert_mounted / "$1"
    await_first_boot
    assert_contains "$(login_message)" "$2"
    expect 4 guest bootshift verify --json
    assert_json '.migration.state == "failed"'
}
