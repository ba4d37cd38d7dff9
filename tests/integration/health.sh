# shellcheck shell=bash
# The health of a stand-in board's drives, and what a capture tells of it and of the last migration.
. "$ROOT/tests/integration/lib/switch.sh"

# stand_in PROGRAM SCRIPT
stand_in() {
    mkdir -p bin
    printf '#!/bin/bash\n%s\n' "$2" >"bin/$1"
    chmod +x "bin/$1"
    PATH=$WORK/bin:$PATH
}

# smartctl_answers RECORDING: with its exit status, and a serial number. Each call is a line in `asked`.
smartctl_answers() {
    jq '.serial_number = "SECRET"' "$ROOT/tests/recorded/$1.json" >answer.json
    stand_in smartctl "echo \"\$*\" >>'$WORK/asked'; cat '$WORK/answer.json'; exit $(jq .smartctl.exit_status answer.json)"
}

assert_health() { assert_json ".drives[] | select(.name == \"${1##*/}\") | .health | $2"; }

test_a_bridge_is_asked_only_on_request_and_a_copy_reports_its_resets() {
    set_up rpi4 raspios_bookworm
    smartctl_answers sata-failing
    echo '6,1,0,-;usb 2-1: reset SuperSpeed USB device number 2 using xhci_hcd' >sysroot/dev/kmsg
    echo '14,2,0,-;usb 2-1: reset SuperSpeed USB device number 2, as any program may write' >>sysroot/dev/kmsg
    sys_put sys/kernel/debug/mmc0/err_stats "$(sed '/Data CRC/s/0/4/' "$ROOT/tests/recorded/err_stats")"
    expect 0 on_board status -J
    assert_health "$drive" '.condition == "unknown" and .resets == 1 and .io_errors == 0'
    assert_health "$card" '.link_errors == 4'
    assert_json '[.notes[].code] | contains(["drive-resets", "card-errors"])'

    printf '%s\n' '6,3,0,-;usb 2-1: reset SuperSpeed USB device number 2 using xhci_hcd' \
        '6,4,0,-;usb 2-1: USB disconnect, device number 2' '2,5,0,-;hwmon hwmon1: Undervoltage detected!' >later
    stand_in resize2fs "cat '$WORK/later' >>'$WORK/sysroot/dev/kmsg'; exec $(command -v resize2fs) \"\$@\""
    expect 0 on_board clone -yJ "$card" "$drive"
    assert_json 'any(.notes[]; (.message | test("2 times during the copy")) and (.remedy | test("no-uas on")))'
    assert_json 'any(.notes[]; .code == "under-voltage")'

    mkdir -p sysroot/run/bootshift
    expect 0 python3 -c 'import fcntl, subprocess, sys
with open("sysroot/run/bootshift/lock", "w") as lock:
    fcntl.lockf(lock, fcntl.LOCK_EX, 1, 4711)
    subprocess.run(sys.argv[1:], check=True)' "$BOOTSHIFT" --state-dir state --sysroot sysroot status -J --smart
    assert_health "$drive" '.reason | test("another bootshift")'
    [ ! -e asked ] || fail "the bridge was asked: $(<asked)"
    expect 0 on_board status -J --smart
    assert_health "$drive" '.condition == "failing" and .bad_sectors == 1983'
    assert_equal "$(<asked)" "-j -H -A $drive"
}

test_a_failing_target_is_refused_and_a_capture_tells_the_story() {
    set_up cubietruck armbian add_sata_drive
    smartctl_answers sata-failing
    refused 'fails its own SMART check' "$drive" --sysroot sysroot clone -y "$card" "$drive"
    assert_said '--allow failing-target'
    expect 0 on_board migrate -y --no-bench --from "$card" "$drive" --allow failing-target --label SECRET --exclude /SECRET
    start_from "$drive"
    add_card mmcblk1 MMC
    sys_put sys/block/mmcblk1/device/life_time '0x02 0x0b'
    echo '3,1,0,-;ata1: hard resetting link' >sysroot/dev/kmsg
    echo '6,2,0,-;usb 2-1: SerialNumber: SECRET' >>sysroot/dev/kmsg
    expect 0 on_board status -J --capture board.tar.gz
    mv out original.json
    mkdir board
    tar -xf board.tar.gz -C board
    expect 1 grep -r -e SECRET -e 5ec2e7ca -e setenv board
    expect 0 cat board/var/lib/bootshift/last-migration.json
    assert_json '.exit_status == 0 and .mode == "root-only" and .verdict == "should-boot" and .plan.edits[0].path'
    rm -r asked state
    expect 0 bootshift status -J --sysroot board
    [ ! -e asked ] || fail "the replay asked a drive"
    assert_health "$drive" '.condition == "failing" and .resets == 1'
    assert_health mmcblk1 '.condition == "worn" and .percent_used == 100'
    assert_json ".migration.id == $(jq .migration.id original.json) and .migration.state == \"switched\""
}
