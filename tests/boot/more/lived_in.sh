# shellcheck shell=bash
# A server in use moves in root-only mode, beside cron, containers and a database.
. "$ROOT/tests/boot/lib/lived_in.sh"

test_busy_server_loses_no_write_in_root_only_mode() {
    there_and_back_and_there root-only
}
