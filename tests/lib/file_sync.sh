# shellcheck shell=bash
# The file sync and its follower, through tests/drivers/file_sync.c.

file_sync() { "$BUILD/tests/drivers/file_sync" "$@"; }

# sync_fact NAME: from the last `expect`, joined by commas.
sync_fact() { sed -n "s/^$1 //p" "$WORK/out" | paste -sd,; }

# start_follower DISK: as $FOLLOWER.
start_follower() {
    "$BUILD/tests/drivers/file_sync" follow "$1" >"$WORK/follower.out" &
    export FOLLOWER=$!
    defer kill "$FOLLOWER"
    defer file_sync stop "$1"
    wait_until 60 grep -q ready "$WORK/follower.out"
}
