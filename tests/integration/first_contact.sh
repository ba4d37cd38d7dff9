# shellcheck shell=bash
# What a newcomer meets first, eMMC as the target, and reports of several runs.
. "$ROOT/tests/integration/lib/switch.sh"

test_no_command_and_mistyped_commands() {
    local pair
    expect 2 bootshift
    assert_said 'bootshift status '
    for pair in migarte:migrate stauts:status Clone:clone benchmark:bench restore:clone catchup:catch-up; do
        expect 2 bootshift "${pair%:*}"
        assert_said "Did you mean 'bootshift ${pair#*:}'?"
    done
    expect 2 bootshift xylophone
    assert_lacks "$(<err)" 'Did you mean'
    expect 0 bootshift help clone
    assert_said 'Usage: bootshift clone'
}

test_migrate_without_a_target_lists_and_asks() {
    set_up odroid-xu4 hardkernel
    mkfs.ext4 -q -L photos "$drive"
    expect 2 on_board migrate --from "$card"
    assert_said "1  $drive, Samsung PSSD T7"
    assert_said 'ext4 "photos"'
    echo 1 | script -qec "$(printf '%q ' "$BOOTSHIFT" --state-dir state --sysroot sysroot migrate -n --from "$card")" /dev/null >out
    assert_said "To:     $drive"
}

add_emmc() { add_card "$1" MMC; }

test_emmc_is_full_where_the_rom_starts_the_cards_loader() {
    set_up rockpi4 radxa_os add_emmc
    expect 0 on_board migrate -nJ --from "$card" "$drive"
    assert_json '.mode == "root-only"'
    write_loader loader 'mmc1 mmc0 nvme'
    dd if=loader of="$card" bs=1M seek=8 conv=fsync status=none
    migrate
    assert_json '.mode == "full"'
    cmp -i 8M -n "$(stat -c %s loader)" "$card" "$drive"
    assert_names_root "$(loader_root "$card")" "$drive"
    expect 0 on_board verify "$drive"
    start_from "$drive"
    expect 0 on_board verify --first-boot
    assert_equal "$(state_on "$drive")" confirmed
}

test_emmc_is_root_only_on_the_xu4_and_its_figures_outlast_a_rollback() {
    set_up odroid-xu4 hardkernel add_emmc
    expect 3 on_board migrate -n --mode full --from "$card" "$drive"
    migrate
    assert_json '.mode == "root-only"'
    assert_names_root "$(loader_root "$card")" "$drive"
    mount_partition "$drive" 2 top
    cp "$ROOT/tests/formats/bench-v1.json" top/var/lib/bootshift/bench-after.json
    umount top
    expect 0 on_board rollback -y --from "$card"
    assert_card_restored
    read_file "$card" 2 /var/lib/bootshift/bench-after.json | cmp - "$ROOT/tests/formats/bench-v1.json"
}

test_reports_tell_runs_apart_and_time_the_access() {
    jq '.runs |= [.[0] | .label = "ssd" | .tests |= [.[0] | .name = "access-time"] | (., .time += 86400)]' \
        "$ROOT/tests/formats/bench-v1.json" >runs.json
    expect 0 bootshift report runs.json --html page.html
    assert_said "2 $(date -d "@$(jq '.runs[1].time' runs.json)" +%F) ssd"
    assert_said 'access-time (shorter is better)'
    grep -qE '<span>[0-9.]+ [um]?s<b>' page.html
}
