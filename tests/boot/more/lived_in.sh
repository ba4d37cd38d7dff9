# shellcheck shell=bash
# A server in use moves to its drive, back with its data, and there again, beside cron, containers and a database.
. "$ROOT/tests/boot/lib/lived_in.sh"

test_busy_server_goes_there_and_back_in_full_mode() {
    there_and_back_and_there full
}

test_busy_server_goes_there_and_back_in_root_only_mode() {
    there_and_back_and_there root-only
}

test_busy_server_goes_to_btrfs_with_a_data_partition_and_back() {
    # shellcheck disable=SC2317 # make_lived_in_card calls it
    equip_server() { add_btrfs amd64; }
    start_home_server
    move_to_drive root-only --fs btrfs --data /var/lib/postgresql --root-size 1400M
    assert_mounted /var/lib/postgresql /dev/nvme0n1p2
    assert_mounted /home '/dev/nvme0n1p1[/@home]'
    assert_contains "$(guest cat /proc/swaps)" /swap.d/swap
    expect 0 guest bootshift rollback --with-data --yes
    restart_onto /dev/mmcblk0p1
    assert_contains "$(guest cat /proc/swaps)" swap
}
