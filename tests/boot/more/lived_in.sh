# shellcheck shell=bash
# A server in use moves to its drive, back with its data, and there again, beside cron, containers and a database.
. "$ROOT/tests/boot/lib/lived_in.sh"

test_busy_server_goes_there_and_back_in_full_mode() {
    there_and_back_and_there full
}

test_busy_server_goes_there_and_back_in_root_only_mode() {
    there_and_back_and_there root-only
}
