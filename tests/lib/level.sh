# shellcheck shell=bash
# Levelling and its follower, through tests/drivers/level.c.

level() { "$BUILD/tests/drivers/level" "$@"; }

# level_fact NAME: from the last `expect`, joined by commas.
level_fact() { sed -n "s/^$1 //p" "$WORK/out" | paste -sd,; }

# start_follower DISK: as $FOLLOWER.
start_follower() {
    "$BUILD/tests/drivers/level" follow "$1" >"$WORK/follower.out" &
    export FOLLOWER=$!
    defer kill "$FOLLOWER"
    defer level stop "$1"
    wait_until 60 grep -q ready "$WORK/follower.out"
}
