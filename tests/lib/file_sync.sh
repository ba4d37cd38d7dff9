# shellcheck shell=bash
# The file sync and its follower, through tests/drivers/file_sync.c.

file_sync() { "$BUILD/tests/drivers/file_sync" "$@"; }

# sync_fact NAME: from the last `expect`, joined by commas.
sync_fact() { sed -n "s/^$1 //p" "$WORK/out" | paste -sd,; }

# noting_listings COMMAND...: for times_listed.
noting_listings() {
    strace -f -y --seccomp-bpf -o "$WORK/listings" -E LSAN_OPTIONS=detect_leaks=0 -e trace=getdents64 "$@"
}

# times_listed NAME: the most times that the command read a directory of that name to its end, through one mount.
times_listed() {
    awk -F'[<>]' -v name="/$1$" '$2 ~ name && / = 0$/ && ++times[$2] > most { most++ } END { print most + 0 }' "$WORK/listings"
}

# start_follower DISK: as $FOLLOWER.
start_follower() {
    "$BUILD/tests/drivers/file_sync" follow "$1" >"$WORK/follower.out" &
    export FOLLOWER=$!
    defer end_process "$FOLLOWER"
    defer file_sync stop "$1"
    wait_until 60 grep -q ready "$WORK/follower.out"
}
