# shellcheck shell=bash
# A board that runs from its card, and waits for the catch-up at shutdown.
. "$ROOT/tests/integration/lib/life.sh"

# The card is mounted at root/, as $card.
mount_card() {
    mount_at "${card}p$ROOT_NUMBER" root
    defer file_sync stop "$card"
    head -c 3M /dev/urandom >root/unchanged
    # Short of copying that file again. Each disk has its own copy of the program, which counts as a change.
    LITTLE=$(($(stat -c %s "$BOOTSHIFT") + 2000000))
    export LITTLE
}

flush_disks() {
    ! mountpoint -q root || sync -f root
    blockdev --flushbufs "$card" "$drive"
}

run_from() {
    flush_disks
    start_from "$1"
    mkdir -p sysroot/run/systemd/system
}

# waiting_board BOARD DISTRO [migrate options]: it runs from its card, and has been migrated.
waiting_board() {
    set_up "$1" "$2" "${ADD_DRIVE:-}"
    mount_card
    migrate_running "${@:3}"
}

migrate_running() {
    run_from "$card"
    expect 0 on_board migrate -Jy --no-bench --from "$card" "$drive" "$@"
    assert_json 'all(.notes[]; .code != "no-follower")'
}

work() {
    mkdir -p root/srv
    head -c 300K /dev/urandom >root/srv/readings
    echo "# $RANDOM" >>root/etc/fstab
    [ "$BOOT_NUMBER" = "$ROOT_NUMBER" ] || [ "$(fs_tag "$card" 1 TYPE)" != vfat ] ||
        mcopy -oi "$card@@$(partition_start "$card" 1)" root/srv/readings ::readings
    sync "$card"
}

# shut_down STATUS [reboot|poweroff]
shut_down() {
    expect "$1" on_board catch-up -Jy --from "$card" --at-shutdown "${2:-reboot}"
    flush_disks
}

assert_caught_up() {
    flush_disks
    read_file "$drive" "$ROOT_NUMBER" /srv/readings | cmp - root/srv/readings
    assert_contains "$(read_file "$drive" "$ROOT_NUMBER" /etc/fstab)" "$(tail -n 1 root/etc/fstab)"
    assert_clean "$drive" "$ROOT_NUMBER"
    expect 0 on_board verify "$drive"
}

assert_pi_caught_up() {
    assert_caught_up
    assert_pi_copy "$card" "$drive"
    read_file "$drive" 1 /readings | cmp - root/srv/readings
}

assert_pi_keeps_to_the_card() {
    assert_equal "$(armed_tryboot) $(staged_order "$card")" '0 ' "the one-shot boot and the staged order"
    assert_names_root "$(loader_root "$card")" "$card"
}

reboot_to_the_card() {
    file_sync stop "$card" 2>/dev/null || wait_until 10 has_no_follower # a shutdown has stopped it already
    run_from "$card"
    expect 4 on_board verify --first-boot
    flush_disks
}

# Its child, which has the same name, clears the tracker away after it.
has_follower() { pgrep -ofx "$BOOTSHIFT catch-up --follow --from $card" >follower.pid; }
has_no_follower() { ! has_follower; }
