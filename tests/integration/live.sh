# shellcheck shell=bash
# Sources that are mounted and being written to.

# busy_card [card|emmc|instant]: sets $CARD and $DRIVE, with root mounted on root/ under a writer.
busy_card() {
    make_pi_card card.img 400M
    make_used_image drive.img 600M
    sim_start card=card.img drive=drive.img
    CARD=$(sim_attach card "${1:-card}")
    DRIVE=$(sim_attach drive ssd)
    mount_at "${CARD}p2" root
    start_writer root/var/lib/busy
}

# assert_copy_of_busy_card [DISK]: the copy holds one instant, from before the writer stopped.
assert_copy_of_busy_card() {
    local copy=${1:-$DRIVE} rows
    assert_thawed root
    stop_writer
    assert_clean "$copy" 2
    mount_partition "$copy" 2 copy
    rows=$(assert_one_instant copy/var/lib/busy)
    ((rows >= 19 && rows <= $(cut -d' ' -f1 writer.out))) || fail "the copy has $rows rows"
    cmp copy/home/pi/photos.bin tree/root/home/pi/photos.bin
    umount copy
}

test_migrate_a_busy_raspberry_pi() {
    busy_card
    make_board rpi4
    add_card "$CARD"
    add_usb_drive "$DRIVE"
    expect 0 on_board migrate -yJ --from "$CARD" "$DRIVE"
    assert_json '.consistency == "snapshot" and .verified and .freeze_ms > 0 and .mode == "full"'
    assert_json '[.benchmark.runs[].tests[].name] | length == 8 and unique == ["rand-read-4k", "rand-write-4k", "seq-read", "seq-write"]'
    assert_copy_of_busy_card
    assert_pi_copy "$CARD" "$DRIVE"
    assert_fills_partition "$DRIVE" 2
    assert_equal "$(staged_order "$CARD")" 0xf14
    assert_equal "$(staged_order "$DRIVE")" "" "firmware staged on the copy"
    assert_nothing_left 0 "$CARD" "$DRIVE"
}

test_image_with_a_mounted_partition() {
    make_pi_card card.img 400M
    mount_partition card.img 2 root
    start_writer root/var/lib/busy 0
    expect 0 bootshift clone -yJ card.img drive.img
    assert_json '.consistency == "snapshot"'
    assert_copy_of_busy_card drive.img
}

test_only_a_subdirectory_is_mounted() {
    make_pi_card card.img 400M
    mount_partition card.img 2 whole
    mount_at whole/var root --bind
    umount whole
    start_writer root/lib/busy
    expect 0 bootshift clone -yJ card.img drive.img
    assert_json '.consistency == "snapshot"'
    assert_copy_of_busy_card drive.img
}

test_deleted_open_files_discards_and_swap() {
    make_pi_card card.img 400M
    make_used_image drive.img 400M
    mount_partition card.img 2 root discard
    dd if=/dev/zero of=root/swap bs=1M count=64 status=none
    chmod 600 root/swap
    mkswap -q root/swap
    swapon root/swap
    defer swapoff "$WORK/root/swap"
    exec 7>root/orphan
    head -c 1M /dev/urandom >&7
    rm root/orphan
    start_writer root/var/lib/busy 0
    expect 0 bootshift clone -yJ card.img drive.img
    exec 7>&-
    assert_json '.bytes_read < 64 * 1048576 and all(.notes[]; .code != "source-damaged")'
    assert_copy_of_busy_card drive.img
    mount_partition drive.img 2 copy
    swapon copy/swap
    swapoff copy/swap
}

test_preallocated_space_that_is_written_to() {
    make_pi_card card.img 400M
    make_used_image drive.img 400M
    mount_partition card.img 2 root
    fallocate -l 200M root/reserved
    umount root
    mount_partition card.img 2 root commit=600
    # The journal knows of these pages, but the inode on the disk does not until the freeze.
    "$BUILD/tests/tools/pager" root/reserved 10000 200 >/dev/null
    sync -f root
    expect 0 bootshift clone -yJ card.img drive.img
    assert_json '.bytes_read < 40e6 and .consistency == "snapshot"'
    mount_partition drive.img 2 copy ro
    cmp {root,copy}/reserved
}

test_scattered_dirty_pages_put_the_freeze_off() {
    busy_card
    head -c 100M /dev/zero >root/database
    sync -f root
    # --stop runs this just before the last round. The card needs 6 s to write what it leaves in memory.
    mkdir bin
    printf '%s\n' '#!/bin/sh' "[ \"\$1\" != stop ] || '$BUILD/tests/tools/pager' '$WORK/root/database' 1e6 6000 >'$WORK/dirtied'" >bin/systemctl
    chmod +x bin/systemctl
    PATH=$WORK/bin:$PATH expect 0 bootshift clone -yJ --stop database "$CARD" "$DRIVE"
    [ -s dirtied ] || fail 'no page was dirtied'
    assert_json '.consistency == "snapshot" and .freeze_ms < 3000'
    assert_copy_of_busy_card
    read_file "$DRIVE" 2 /database | cmp - root/database
}

test_files_beneath_memory_mounts() {
    make_pi_card card.img
    mount_partition card.img 2 root
    echo beneath >root/var/log/old
    mount_at none root/var/log -t tmpfs
    echo above >root/var/log/new
    local size
    for size in 256M 200M; do
        rm -f drive.img
        truncate -s "$size" drive.img
        expect 0 bootshift clone -y card.img drive.img
        assert_said '/var/log is in memory'
        assert_equal "$(read_file drive.img 2 /var/log/old)$(read_file drive.img 2 /var/log/new)" beneath
    done
}

test_kernel_without_tracing_copies_files() {
    busy_card emmc
    echo 0 >"/sys/block/${CARD#/dev/}/queue/iostats"
    defer sh -c "echo 1 >/sys/block/${CARD#/dev/}/queue/iostats"
    expect 0 bootshift clone -yJ "$CARD" "$DRIVE"
    assert_json '.consistency == "files" and (.plan.partitions[1].reason | contains("cannot trace"))'
    assert_copy_of_busy_card
    assert_pi_copy "$CARD" "$DRIVE"
}

test_lost_trace_events_are_noticed() {
    busy_card
    head -c 60M /dev/urandom >root/bulk
    sync -f root
    start_bootshift clone -yv "$CARD" "$DRIVE"
    await_line ' pieces'
    kill -STOP "$PID"
    echo 0 >"$(trace_instance "$PID")/tracing_on"
    head -c 60M /dev/urandom | tee expected | dd of=root/bulk bs=1M conv=notrunc,fsync status=none
    echo 1 >"$(trace_instance "$PID")/tracing_on"
    kill -CONT "$PID"
    await_exit 0
    assert_said 'lost events'
    assert_copy_of_busy_card
    read_file "$DRIVE" 2 /bulk | cmp - expected
}

test_writer_faster_than_the_card() {
    busy_card
    head -c 20M /dev/zero >root/hot
    fio --name=hot --filename=root/hot --size=20M --rw=write --bs=1M --direct=1 --time_based --runtime=120 --thread >/dev/null &
    defer end_process $!
    sim timing card 230 12 100 2000
    expect 1 bootshift clone -yJ "$CARD" "$DRIVE"
    assert_json '.freeze_ms == 0 and (.error.message | contains("fio")) and (.error.remedy | contains("--stop"))'
    assert_no_table "$DRIVE"
    assert_thawed root
}

test_a_faster_writer_is_held_if_a_catch_up_follows() {
    busy_card
    head -c 20M /dev/zero >root/hot
    fio --name=hot --filename=root/hot --size=20M --rw=write --bs=1M --direct=1 --time_based --runtime=120 --thread >/dev/null &
    defer end_process $!
    sim timing card 230 15 100 2000
    expect 0 file_sync clone "$CARD" "$DRIVE"
    (($(sync_fact held-ms) > 1000)) || fail "the writer did not outrun the card"
    assert_copy_of_busy_card
}

test_output_on_the_frozen_filesystem() {
    busy_card emmc
    timeout 60 "$BOOTSHIFT" clone -yv "$CARD" "$DRIVE" >root/log 2>&1
    assert_contains "$(cat root/log)" 'Writers were held'
    assert_copy_of_busy_card
}

# Leaves bootshift stopped with the filesystem frozen. Its thaw-keeper is held back until bootshift waits for it.
stop_when_frozen() {
    local keeper
    wait_until 60 pgrep -P "$PID" thaw-keeper
    keeper=$(pgrep -P "$PID" thaw-keeper)
    await_line ' pieces'
    kill -STOP "$keeper"
    defer kill -CONT "$keeper"
    wait_until 60 grep -q 'unix_\|skb_wait' "/proc/$PID/wchan"
    kill -STOP "$PID"
    kill -CONT "$keeper"
    wait_until 10 grep -q 'rwsem\|sb_start' "/proc/$WRITER/wchan"
}

test_kill_during_the_freeze_thaws() {
    busy_card
    start_bootshift clone -yv "$CARD" "$DRIVE"
    stop_when_frozen
    kill -KILL "$PID"
    await_exit 137
    assert_thawed root
    assert_no_table "$DRIVE"
    assert_nothing_left "$PID" "$CARD" "$DRIVE"
}

test_stopped_process_meets_the_deadline() {
    busy_card
    start_bootshift clone -yv "$CARD" "$DRIVE"
    stop_when_frozen
    assert_thawed root
    sleep 0.5
    kill -CONT "$PID"
    await_exit 0
    assert_copy_of_busy_card
}

test_interrupt_and_hang_up() {
    busy_card
    head -c 40M /dev/urandom >root/bulk
    set -m # or the background job would ignore SIGINT
    start_bootshift clone -y "$CARD" "$DRIVE"
    await_line 'Copying partition 2'
    kill -INT "$PID"
    await_exit 1
    assert_said interrupted
    assert_no_table "$DRIVE"
    assert_nothing_left "$PID" "$CARD" "$DRIVE"

    rm err
    "$BOOTSHIFT" clone -y "$CARD" "$DRIVE" > >(sed '/Copying partition 2/q' >err) 2>&1 &
    PID=$!
    await_line 'Copying partition 2'
    kill -HUP -- "-$PID"
    await_exit 0
    assert_copy_of_busy_card
}

test_two_processes_at_once() {
    busy_card
    head -c 150M /dev/zero >root/bulk
    cp card.img other.img
    start_bootshift clone -y "$CARD" "$DRIVE"
    await_line 'Copying partition 2'
    kill -STOP "$PID"
    expect 3 bootshift clone -y other.img "$DRIVE"
    expect 3 bootshift wipe -y "$DRIVE"
    expect 3 bootshift clone -y "$CARD" second.img
    assert_said 'another bootshift'
    kill -CONT "$PID"
    await_exit 0
    assert_copy_of_busy_card
}

test_stopped_services_come_back_unless_migrated() {
    busy_card emmc
    make_board rpi4
    add_card "$CARD"
    add_usb_drive "$DRIVE"
    sys_put /proc/77/comm postgres
    sys_put /proc/77/cgroup 0::/system.slice/postgresql@15-main.service
    mkdir bin
    printf '#!/bin/sh\necho "$*" >>%s/calls\ncase "$*" in *missing*) echo LoadState=not-found ;; esac\n' "$WORK" >bin/systemctl
    chmod +x bin/systemctl
    PATH=$WORK/bin:$PATH
    expect 0 on_board migrate -n --from "$CARD" "$DRIVE"
    assert_said '--stop postgresql@15-main.service'
    expect 3 on_board migrate -y --stop missing --from "$CARD" "$DRIVE"

    : >calls
    expect 0 bootshift clone -y --stop db "$CARD" "$DRIVE"
    assert_equal "$(grep -v show calls | paste -sd,)" 'stop db,mask --runtime db,unmask --runtime db,start db'
    : >calls
    expect 0 on_board migrate -y --no-bench --stop db --from "$CARD" "$DRIVE"
    assert_equal "$(grep -v show calls | paste -sd,)" 'stop db,mask --runtime db'
}
