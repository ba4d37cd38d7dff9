# shellcheck shell=bash
# Freezes stay well inside the board's watchdog.

# watchdog NAME STATE TIMEOUT [PRETIMEOUT]
watchdog() {
    sys_put "sys/class/watchdog/$1/state" "$2"
    sys_put "sys/class/watchdog/$1/timeout" "$3"
    sys_put "sys/class/watchdog/$1/pretimeout" "${4:-0}"
}

# assert_allows MILLISECONDS: empty for no limit.
assert_allows() {
    rm -f drive.img
    expect 0 on_board clone -yv card.img drive.img
    assert_equal "$(grep -oP 'watchdog allows a freeze of \K\d+' err || true)" "$1" "the limit on a freeze"
}

mounted_card() {
    make_board rpi4
    make_pi_card card.img
    mount_partition card.img 2 root
}

test_the_timeout_is_the_kernels() {
    mounted_card
    watchdog watchdog0 inactive 15
    assert_allows ''
    watchdog watchdog1 active 60
    assert_allows 20000
    watchdog watchdog0 active 60 30
    assert_allows 10000
}

test_where_the_kernel_does_not_tell_the_holder_decides() {
    mounted_card
    mkdir -p bin sysroot/sys/class/watchdog/watchdog0 sysroot/proc/{1,77}/fd
    printf '%s\n' '#!/bin/sh' 'case $* in *RuntimeWatchdogUSec) echo 1min 30s ;; *) exit 1 ;; esac' >bin/systemctl
    chmod +x bin/systemctl
    PATH=$WORK/bin:$PATH
    assert_allows ''
    ln -s /dev/watchdog0 sysroot/proc/1/fd/9
    assert_allows 30000
    ln -s /dev/watchdog sysroot/proc/77/fd/3
    assert_allows 5000
}

# The card needs 4 s to read what the writer has changed, and a freeze may last 2.
test_what_outruns_the_card_is_copied_in_short_freezes() {
    local card drive hot
    make_board rpi4
    make_pi_card card.img 400M
    truncate -s 600M drive.img
    sim_start card=card.img
    card=$(sim_attach card)
    drive=$(attach drive.img)
    add_card "$card"
    add_usb_drive "$drive"
    watchdog watchdog0 active 6
    mount_at "${card}p2" root
    defer file_sync stop "$card"
    start_writer root/var/lib/busy
    head -c 20M /dev/zero >root/hot
    fio --name=hot --filename=root/hot --size=20M --rw=write --bs=4M --direct=1 --time_based --runtime=300 --thread >/dev/null &
    hot=$!
    defer wait "$hot"
    defer end_process "$hot"
    sim timing card 230 5 100 2000
    start_bootshift --sysroot sysroot migrate -Jyv --no-bench --catch-up --from "$card" "$drive"
    await_line 'holding its writers'
    kill -KILL "$hot"
    await_exit 0
    assert_json '.consistency == "snapshot" and .freeze_ms > 500 and .freeze_ms < 3000'
    stop_writer
    mount_partition "$drive" 2 copy
    assert_one_instant copy/var/lib/busy
    cmp {root,copy}/hot
}

# Each round looks at every inode of an XFS, which takes longer than a freeze may.
test_a_round_that_fits_no_freeze_counts_if_nothing_was_written() {
    make_board rpi4
    other_root_card xfs mkfs.xfs -q
    cp -a tree/root/. top
    mkdir top/many
    (cd top/many && seq 150000 | xargs touch)
    watchdog watchdog0 active 1
    expect 0 on_board clone -Jy "${CARD:?}" drive.img
    assert_json '.consistency == "files" and .freeze_ms < 500'
    mount_partition drive.img 2 copy ro
    assert_equal "$(find copy/many -type f | wc -l)" 150000
}
