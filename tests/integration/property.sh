# shellcheck shell=bash
# Random histories of a live tree (tests/tools/churn.c), copied, updated and caught up, against their replays.
# SEED=N tries another history.

churn() { "$BUILD/tests/tools/churn" "$1" "${SEED:-1}" "${@:2}"; }
step_of() { echo $(($(cat "$1/step" 2>/dev/null || true))); }

start_churn() {
    "$BUILD/tests/tools/churn" root/tree "${SEED:-1}" $(($(step_of root/tree) + 1)) &
    CHURN=$!
    defer stop_churn
}

stop_churn() {
    [ -n "${CHURN:-}" ] || return 0
    kill "$CHURN"
    wait "$CHURN"
    CHURN=
}

churn_some() { churn root/tree $(($(step_of root/tree) + 1)) $(($(step_of root/tree) + $1)); }

# The replay's times are its own.
differences_from_replay() {
    rsync -aHAXn --no-times --checksum --delete --numeric-ids -i --exclude=/step replay/ copy/tree/ | grep -vE '^.[fL]\.\.T\.{6} ' || true
}

# assert_replay LEAST: the copy is the tree after some number of steps, at least that.
assert_replay() {
    local step
    mount_partition drive.img 2 copy ro
    step=$(step_of copy/tree)
    ((step >= $1)) || fail "the copy is of step $step, before $1"
    churn replay $(($(step_of replay) + 1)) "$step"
    [ -z "$(differences_from_replay)" ] || churn replay $((step + 1)) $((step + 1))
    assert_equal "$(differences_from_replay)" "" "differences from step $step"
    umount copy
}

# while_churning COMMAND...
while_churning() {
    local least
    churn_some 500
    least=$(step_of root/tree)
    start_churn
    expect 0 "$@"
    stop_churn
    assert_replay "$least"
}

# after_churning COMMAND...: with times, against the source itself.
after_churning() {
    churn_some 500
    expect 0 "$@"
    assert_clean drive.img 2
    mount_partition drive.img 2 copy ro
    assert_same_tree root/tree copy/tree
    umount copy
}

# churned_card SIZE MKFS...
churned_card() {
    make_disk card.img "$1" <<<$'size=1M, type=da\ntype=83'
    CARD=$(attach card.img)
    "${@:2}" "${CARD}p2" >/dev/null
    mount_at "${CARD}p2" root
    mkdir root/tree replay
    churn root/tree 1 1500
}

check_history() {
    while_churning bootshift clone -y "$@" "$CARD" drive.img
    while_churning bootshift clone -y --update "$CARD" drive.img
    after_churning bootshift clone -y --update "$CARD" drive.img
    start_follower "$CARD"
    while_churning file_sync run "$CARD" drive.img
    after_churning file_sync run "$CARD" drive.img
}

test_ext4_onto_a_smaller_target() {
    churned_card 200M mkfs.ext4 -q
    check_history --root-size 150M
    assert_equal "$(sync_fact followed)" 2
}

test_ext4_after_a_block_copy() {
    churned_card 200M mkfs.ext4 -q -b 4096
    start_follower "$CARD"
    while_churning bootshift clone -y "$CARD" drive.img
    while_churning file_sync run "$CARD" drive.img
    assert_equal "$(sync_fact followed)" 2
    after_churning file_sync run "$CARD" drive.img
    assert_equal "$(sync_fact followed)" 2
    while_churning bootshift clone -y --update "$CARD" drive.img
}

test_xfs() {
    churned_card 400M mkfs.xfs -q
    check_history
}

test_btrfs() {
    churned_card 400M mkfs.btrfs -q
    check_history
}
