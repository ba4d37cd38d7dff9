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

# Sets COMMITS to the number made so far.
start_writer() {
    guest systemd-run -q --unit writer /usr/local/bin/lab-writer
    COMMITS=$(guest sh -c 'until [ -s /srv/writer/ledger ]; do sleep 0.2; done; wc -l </srv/writer/ledger')
}

# The writer's files must be whole, and from an instant after start_writer.
assert_writer_survived() {
    local commits
    commits=$(guest lab-writer check)
    [ "$commits" -gt "$COMMITS" ] || fail "$commits commits on the copy, and $COMMITS before it began"
}
