# shellcheck shell=bash
# A server in use moves in full mode, beside cron, containers and a database.
# It is the longest of the stories, and its name has it start first.
. "$ROOT/tests/boot/lib/lived_in.sh"

test_busy_server_loses_no_write_in_full_mode() {
    start_home_server
    move_to_drive full
    guest systemctl daemon-reload # as any upgrade does
    assert_booted_cleanly
}
