# shellcheck shell=bash
# An update copies its boot partition while it examines the root.

# The update stops after each line that it prints.
test_a_boot_partition_that_changes_while_the_root_is_updated_is_copied_again() {
    make_pi_card card.img
    expect 0 bootshift clone -y card.img spare.img
    local device lines=0
    device=$(attach card.img)
    mount_at "${device}p2" root
    echo late >card-notes
    : >said
    # shellcheck disable=SC2094 # strace only needs the name
    strace -D -o stops -P "$WORK/said" -E LSAN_OPTIONS=detect_leaks=0 -e trace=write -e inject=write:signal=STOP \
        "$BOOTSHIFT" --state-dir state clone -y --update "$device" spare.img >out 2>said &
    PID=$!
    defer end_bootshift
    until grep -q 'Updating partition 1' said; do
        ((lines++ == 0)) || kill -CONT "$PID"
        wait_until 60 has_stopped "$lines"
    done
    mcopy -oi "${device}p1" card-notes ::/late
    sync "${device}p1"
    while kill -CONT "$PID" 2>/dev/null; do sleep 0.05; done
    wait "$PID" || fail "$(cat said)"
    assert_equal "$(read_file spare.img 1 /late)" late
}

has_stopped() { (($(grep -c 'stopped by SIGSTOP' stops) >= $1)); }

# A spare, and then a card whose root is mounted and whose boot partition has gained 12 MiB.
upgrade_the_kernel() {
    make_pi_card card.img
    truncate -s 256M drive.img
    expect 0 bootshift clone -y card.img drive.img
    head -c 12M /dev/urandom >initramfs8
    mcopy -i card.img@@4M initramfs8 ::/
    sim_pair
    mount_at "${CARD}p2" root
}

test_a_boot_partition_that_stays_as_it_is_is_read_once() {
    upgrade_the_kernel
    expect 0 bootshift clone -y --update "$CARD" "$DRIVE"
    assert_said ': 15.1 MiB read'
    read_file "$DRIVE" 1 /initramfs8 | cmp - initramfs8
}

test_a_bad_sector_in_the_boot_partition_is_blamed_on_it() {
    upgrade_the_kernel
    sim bad card $((16 << 20)) 4096
    expect 1 bootshift clone -yJ --update "$CARD" "$DRIVE"
    assert_json '.error | (.message | startswith("partition 1: cannot read")) and (.remedy | contains("--rescue"))'
    assert_json '.bytes_read > 8e6'
    assert_no_file "$DRIVE" 1 /initramfs8
    expect 0 bootshift verify "$DRIVE"
}
