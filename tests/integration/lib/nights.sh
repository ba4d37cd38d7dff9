# shellcheck shell=bash
# A card and its copy, which is updated or caught up again and again.

on() {
    wait_until 10 has_no_loop_on "$1" # mount would take a read-only one that lingers
    mount_partition "$1" 2 "$WORK/top"
    (cd "$WORK/top" && "${@:2}")
    umount "$WORK/top"
}

# make_pair [clone options]
make_pair() {
    make_pi_card card.img
    on card.img sh -c 'mkdir -p srv/quiet srv/busy srv/cache/deep && echo old | tee srv/quiet/file srv/cache/deep/file srv/busy/file'
    expect 0 bootshift clone -y "$@" card.img spare.img
}

update() { expect 0 noting_listings "$BOOTSHIFT" --state-dir state clone -y --update "$@" card.img spare.img; }

level() {
    update "$@"
    assert_same_files card.img spare.img 2
}

root_of() { echo "$1?offset=$(partition_start "$1" 2)"; }

# As after migrate: a mounted card, whose follower also watches the drive. Both have a large kernel.
watched_pair() {
    share_mounts
    make_pi_card card.img
    put_kernel card.img first
    truncate -s 1G drive.img
    card=$(attach card.img) drive=$(attach drive.img)
    mount_at "${card}p2" root
    mkdir -p root/srv/quiet
    touch root/srv/quiet/{1..9000}
    start_follower "$card"
    expect 0 file_sync clone "$card" "$drive"
}

# put_kernel DISK WORD: always of one size and time.
put_kernel() {
    echo "$2" >large
    truncate -s 8M large
    touch -d '2020-02-02 10:00 UTC' large
    mcopy -moi "$1@@4M" large ::/
    sync "$1"
}

catch_up() {
    expect 0 strace -f -y --seccomp-bpf -o reads -E LSAN_OPTIONS=detect_leaks=0 -e trace=pread64 \
        "$BUILD/tests/drivers/file_sync" run "$card" "$drive" --aside /aside --spare /aside
    blockdev --flushbufs "$drive" "${drive}p2"
    mount_at "${drive}p2" copy -o ro
    assert_same_tree root copy --exclude /aside
    umount copy
    cmp <(read_file "$card" 1 /large) <(read_file "$drive" 1 /large)
}
