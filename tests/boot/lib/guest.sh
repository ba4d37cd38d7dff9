# shellcheck shell=bash
# Starting and stopping a board, and running commands on it through its serial console.

# Far longer than any step takes on a busy machine: it only turns a hang into a failure.
PATIENCE=${PATIENCE:-450}
RESTARTING='reboot: Restarting system|Rebooting in [0-9]+ seconds'
STUCK='^\(initramfs\) |^=> |end Kernel panic|Internal error: Oops|emergency mode|reboot: (Power down|System halted)'

console() { tr -d '\r\0' <"$WORK/console"; }
console_shows() { grep -aqE "$1" "$WORK/console"; }
show_console() { console | sed '/^@@/d; /^$/d' | tail -n 25 >&2; }
running() { [ -e "$WORK/qemu.pid" ] && kill -0 "$(<"$WORK/qemu.pid")" 2>/dev/null; }

# To the test's log, also from within `expect`.
exec {TEST_LOG}>&2
board_failed() {
    exec 2>&"$TEST_LOG"
    show_console
    fail "$@"
}

# await PATTERN: waits until the console shows it, or QEMU ends.
await() {
    local deadline=$((SECONDS + PATIENCE))
    while running && ! console_shows "$1"; do
        [ "$SECONDS" -lt "$deadline" ] || board_failed "the board hangs; waited for: $1"
        sleep 0.2
    done
}

pull_the_plug() {
    if running; then kill "$(<"$WORK/qemu.pid")" 2>/dev/null || true; fi
    while running; do sleep 0.05; done
    rm -f "$WORK/qemu.pid"
    if console_shows '^@@acknowledged'; then console | sed -n 's/^@@acknowledged //p' >"$WORK/acknowledged"; fi
}

start_qemu() {
    echo "[${SECONDS}s] power on: $BOARD ${DISKS[*]}" >&2
    "board_$BOARD" "${DISKS[@]}"
    rm -f "$WORK/keyboard"
    mkfifo "$WORK/keyboard"
    : >"$WORK/console"
    timeout --foreground 1500 "${QEMU[@]}" -nic none -display none -monitor none -serial stdio -no-reboot \
        0<>"$WORK/keyboard" >>"$WORK/console" 2>&1 &
    echo $! >"$WORK/qemu.pid"
}

wakeups() {
    cat "/proc/$(pgrep -P "$(<"$WORK/qemu.pid")")"/task/*/status 2>/dev/null | grep ctxt_switches || true
}

# Now and then QEMU stops delivering timer interrupts while the kernel loads its drivers. A guest that merely
# hangs still has those, so only a machine with no wake-up at all is started again.
start_board() {
    local deadline=$((SECONDS + PATIENCE)) woke=$SECONDS seen='' now
    start_qemu
    while running && ! console_shows "^@@ready|$RESTARTING|$STUCK"; do
        [ "$SECONDS" -lt "$deadline" ] || board_failed "the board hangs while starting"
        sleep 0.5
        now=$(wakeups)
        [ "$now" = "$seen" ] || woke=$SECONDS seen=$now
        if [ $((SECONDS - woke)) -gt 20 ]; then
            echo "QEMU has stalled" >&2
            pull_the_plug
            start_qemu
        fi
    done
}

# try_power_on BOARD SLOT=IMAGE...: sets OUTCOME to up, stuck or looping, and RESETS to the resets on the way.
try_power_on() {
    BOARD=$1 DISKS=("${@:2}") OUTCOME=looping
    defer pull_the_plug
    for ((RESETS = 0; RESETS < 4; RESETS++)); do
        start_board
        if console_shows '^@@ready'; then
            OUTCOME=up
            return
        fi
        # A reset ends QEMU, and does not always announce itself.
        if running && ! console_shows "$RESTARTING"; then
            OUTCOME=stuck
            break
        fi
        show_console
        pull_the_plug
    done
    pull_the_plug
}

power_on() {
    try_power_on "$@"
    [ $OUTCOME = up ] || board_failed "the board is $OUTCOME: $*"
}

# Waits for a restart that is under way, and stops the board there.
await_shutdown() {
    await "$RESTARTING"
    console_shows "$RESTARTING" || board_failed "the system did not shut down"
    ! console_shows 'Waiting for process.*sleep' || board_failed "the trial's watcher held the shutdown up"
    show_console
    pull_the_plug
}

power_off() {
    echo "[${SECONDS}s] power off" >&2
    echo "0 systemctl reboot" >"$WORK/keyboard"
    await_shutdown
}

restart() {
    power_off
    power_on "$BOARD" "${DISKS[@]}"
}

# guest COMMAND [ARGUMENT...]: runs it on the board, and passes on its output and its exit status.
guest() {
    local number=$BASHPID$RANDOM
    local answered="^@@$number status [0-9]+"$'\r'
    running || fail "the board is off: $*"
    echo "[${SECONDS}s] ${*:1:4}" >&"$TEST_LOG"
    echo "$number $(printf '%q ' "$@")" >"$WORK/keyboard"
    await "$answered"
    console_shows "$answered" || board_failed "the board stopped during: $*"
    console | sed -n "s/^@@$number out //p" | base64 -d
    console | sed -n "s/^@@$number err //p" | base64 -d >&2
    return "$(console | sed -n "s/^@@$number status //p")"
}
