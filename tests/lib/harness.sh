# shellcheck shell=bash
# What every shell test has: assertions, a way to run bootshift, and clean-up.
# A test is a function named test_*. It runs under `set -e` in an empty directory, $WORK.

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Runs a command when the test ends, whatever the outcome. The last one deferred runs first.
defer() {
    printf '%s\n' "$(printf '%q ' "$@")" >>"$WORK/.deferred"
}

run_deferred() {
    local line
    [ -e "$WORK/.deferred" ] || return 0
    while IFS= read -r line; do
        eval "$line" </dev/null >/dev/null 2>&1 || true
    done < <(tac "$WORK/.deferred")
    rm "$WORK/.deferred"
}

# end_process [-SIGNAL] PID: and waits, or its open files would keep the next umount from working.
end_process() {
    kill "$@" && timeout 30 tail -s 0.05 --pid "${*: -1}" -f /dev/null
}

# expect STATUS COMMAND...: leaves standard output in $WORK/out and standard error in $WORK/err.
expect() {
    local wanted=$1 status=0
    shift
    "$@" >"$WORK/out" 2>"$WORK/err" </dev/null || status=$?
    [ "$status" = "$wanted" ] && return
    cat "$WORK/out" "$WORK/err" >&2
    fail "exit status $status, not $wanted: $*"
}

# The program under test, kept away from this machine's own records.
bootshift() {
    "$BOOTSHIFT" --state-dir "$WORK/state" "$@"
}

guards_in_source() {
    grep -oP '^ *\[GUARD_[A-Z_]+\] = "\K[a-z-]+' "$ROOT/src/base/guards.c" | sort
}

assert_equal() {
    [ "$1" = "$2" ] || fail "${3:-values differ}: got '$1', wanted '$2'"
}

assert_differ() {
    [[ -n $1 && -n $2 && $1 != "$2" ]] || fail "${3:-values should differ}: '$1' and '$2'"
}

assert_contains() {
    [[ $1 == *"$2"* ]] || fail "'$2' is not in: $1"
}

# Empty text lacks everything, and is what a failed read gives.
assert_lacks() {
    [ -n "$1" ] || fail "there is no text in which to miss '$2'"
    [[ $1 != *"$2"* ]] || fail "'$2' is in: $1"
}

# Whether the last `expect` printed this text, on either stream.
assert_said() {
    assert_contains "$(cat "$WORK/out" "$WORK/err")" "$1"
}

# Whether a jq condition holds for the last `expect`'s standard output.
assert_json() {
    jq -es "length == 1 and (.[0] | $1)" "$WORK/out" >/dev/null || fail "not true: $1 of $(cat "$WORK/out")"
}

# wait_until SECONDS COMMAND...
wait_until() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        [ "$SECONDS" -lt "$deadline" ] || fail "timed out waiting for: $*"
        sleep 0.02
    done
}
