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

# Sets COMMITS to the number of its first commit. It stops before the agent, whose end hangs up the console.
start_guest_writer() {
    guest systemd-run -q --unit writer -p After=lab-agent.service -p KillMode=mixed /usr/local/bin/lab-writer
    COMMITS=$(guest sh -c 'until [ -s /run/lab-writer.first ]; do sleep 0.2; done; cat /run/lab-writer.first')
    rm -f "$WORK/acknowledged"
}

# The writer's database must be whole, with every commit that it acknowledged before shutdown stopped it.
assert_every_commit() {
    local commits
    commits=$(guest lab-writer check)
    [ -s "$WORK/acknowledged" ] || fail "the writer did not name its last commit"
    assert_equal "$commits" "$(<"$WORK/acknowledged")" "the commits"
    [ "$commits" -gt "$COMMITS" ] || fail "the writer made no commit after number $COMMITS"
}

# migrate_while_writing TARGET MODE [OPTION...]: on the default source, the running system.
migrate_while_writing() {
    guest udevadm wait --timeout 120 "$1"
    start_guest_writer
    expect 0 guest bootshift migrate "$1" --yes --json "${@:3}"
    assert_json '.consistency == (if any(.plan.partitions[]; .method == "files") then "files" else "snapshot" end) and .verified'
    assert_json ".switch.mode == \"$2\""
}

# await_first_boot [FAILED_UNIT]: that unit is no part of the boot's transaction, so it needs a wait of its own.
await_first_boot() {
    local failed
    failed=$(guest sh -c 'systemctl -q is-system-running --wait
        while systemctl -q is-active bootshift-first-boot; do sleep 0.5; done
        systemctl --failed --plain --no-legend | cut -d " " -f 1')
    [ "$failed" = "${1:-}" ] || guest journalctl -b -n 30 >&2
    assert_equal "$failed" "${1:-}" "the failed units"
}

login_message() { guest bash -ic '. /etc/profile.d/bootshift.sh' 2>/dev/null | tr -d '\n'; }

# assert_migrated DEVICE: the root is there, whole, and past its trial; and bootshift agrees.
assert_migrated() {
    assert_mounted / "$1"
    await_first_boot
    assert_every_commit
    expect 0 guest bootshift verify --json
    assert_json ".root.device == \"$1\" and .migration.state == \"confirmed\""
}

# assert_fell_back DEVICE REASON: the card's root runs again, says why, and fails a unit for monitoring to see.
assert_fell_back() {
    assert_mounted / "$1"
    await_first_boot bootshift-first-boot.service
    assert_every_commit
    assert_contains "$(login_message)" "$2"
    expect 4 guest bootshift verify --json
    assert_json '.migration.state == "failed"'
}
