# shellcheck shell=bash
# Busy sources, and judging a copy with other people's tools.

# start_writer DIRECTORY [PAUSE_MS [FILE_KIB]]: see tests/tools/writer.c.
start_writer() {
    mkdir -p "$1"
    "$BUILD/tests/tools/writer" "$1" "${2:-2}" "${3:-16}" >"$WORK/writer.out" &
    WRITER=$!
    defer stop_writer
    wait_until 60 test -e "$1/files/20"
}

# Its report is then in $WORK/writer.out: rows, and the longest wait in milliseconds.
stop_writer() {
    [ -n "${WRITER:-}" ] || return 0
    kill "$WRITER"
    wait "$WRITER"
    WRITER=
}

# assert_one_instant DIRECTORY: a copy of the writer's directory, mounted writable. Prints its number of rows.
assert_one_instant() {
    local rows row size
    assert_equal "$(sqlite3 "$1/db" 'PRAGMA integrity_check')" ok "the database's integrity"
    rows=$(sqlite3 "$1/db" 'SELECT count(*) FROM rows')
    assert_equal "$(sqlite3 "$1/db" 'SELECT min(n), max(n) FROM rows')" "1|$rows" "a gapless prefix of the commits"
    size=$(stat -c %s "$1/files/$rows")
    for ((row = rows > 199 ? rows - 199 : 1; row <= rows; row++)); do
        assert_equal "$(stat -c %s "$1/files/$row") $(uniq "$1/files/$row")" "$size $(printf %015d "$row")" "file $row"
    done
    [ ! -e "$1/files/$((rows + 2))" ] || fail "the files are newer than the database"
    [ ! -e "$1/files/$((rows - 201))" ] || fail "the files are older than the database"
    echo "$rows"
}

# assert_same_tree FROM TO [rsync options]: contents, owners, times, links, ACLs and attributes, but for fstab.
assert_same_tree() {
    local from=$1 to=$2 differences
    shift 2
    differences=$(rsync -aHAXn --checksum --delete --numeric-ids -ii --filter='-x trusted.bootshift.*' \
        --exclude=/etc/fstab --exclude=/lost+found --exclude=/.bootshift-copy "$@" "$from/" "$to/" |
        grep -vE '^[.h][fdLDS] {10}|^\.d\.\.t\.{6} (.*/)?etc/$' || true)
    assert_equal "$differences" "" "differences between $from and $to"
}

# assert_same_files SOURCE TARGET NUMBER [rsync options]: that partition of two unmounted disks.
assert_same_files() {
    local source=$1 target=$2 number=$3 from to
    shift 3
    from=$(mktemp -d "$WORK/from.XXX")
    to=$(mktemp -d "$WORK/to.XXX")
    assert_clean "$target" "$number"
    if [ "$(fs_tag "$source" "$number" TYPE)" = vfat ]; then
        LC_ALL=C.UTF-8 mcopy -smi "$source@@$(partition_start "$source" "$number")" '::/*' "$from"
        LC_ALL=C.UTF-8 mcopy -smi "$target@@$(partition_start "$target" "$number")" '::/*' "$to"
        diff -r -x cmdline.txt "$from" "$to"
        return
    fi
    mount_partition "$source" "$number" "$from" ro
    mount_partition "$target" "$number" "$to" ro
    assert_same_tree "$from" "$to" "$@"
    umount "$from" "$to"
}

partuuid() {
    local uuid
    uuid=$(partition_field "$1" "$2" uuid)
    [ "$uuid" != null ] || uuid=$(printf '%s-%02x' "$(disk_id "$1")" "$2")
    echo "${uuid,,}"
}

# assert_pi_copy SOURCE TARGET [BOOT_NUMBER ROOT_NUMBER]: sound, with its own IDs, and naming itself.
assert_pi_copy() {
    local source=$1 target=$2 boot=${3:-1} root=${4:-2} number
    sfdisk --verify "$target" | grep -q 'No errors detected'
    assert_differ "$(disk_id "$source")" "$(disk_id "$target")" "disk ID"
    for number in "$boot" "$root"; do
        assert_clean "$target" "$number"
        assert_differ "$(fs_tag "$source" "$number" UUID)" "$(fs_tag "$target" "$number" UUID)" "UUID of partition $number"
        assert_differ "$(partuuid "$source" "$number")" "$(partuuid "$target" "$number")" "PARTUUID of partition $number"
        assert_contains "$(read_file "$target" "$root" /etc/fstab)" "PARTUUID=$(partuuid "$target" "$number") "
    done
    assert_contains "$(read_file "$target" "$boot" /cmdline.txt)" " root=PARTUUID=$(partuuid "$target" "$root") "
}

# ext_field DISK NUMBER FIELD: as dumpe2fs names it.
ext_field() {
    dumpe2fs -h "$1?offset=$(partition_start "$1" "$2")" 2>/dev/null | sed -n "s/^$3: *//p"
}

# The filesystem fills its partition, but for a last block group too small to use.
assert_fills_partition() {
    local unused=$(($(partition_size "$1" "$2") - $(ext_field "$1" "$2" 'Block count') * $(ext_field "$1" "$2" 'Block size')))
    ((unused >= 0 && unused < 16 << 20)) || fail "$unused bytes of partition $2 are unused"
}

# A used drive: no byte of it is zero.
make_used_image() {
    head -c "$2" /dev/zero | tr '\0' '\245' >"$1"
}

# Files of every kind that a file-level copy could get wrong.
add_awkward_files() {
    local top=$1/awkward
    mkdir -p "$top/empty" "$top/with space"
    echo linked >"$top/one"
    ln "$top/one" "$top/with space/two"
    ln -s /etc/passwd "$top/absolute"
    echo odd >"$top/"$'new\nline \xff\\#123 [a]*'
    mknod "$top/null" c 1 3
    mkfifo "$top/pipe"
    echo middle | dd of="$top/sparse" bs=1M seek=40 status=none
    install -m 4755 -o 1234 -g 4321 /bin/true "$top/setuid"
    install -m 755 /bin/true "$top/ping"
    setcap cap_net_raw=ep "$top/ping"
    setfacl -m u:1234:rw "$top/one"
    setfacl -dm g:4321:rx "$top/empty"
    setfattr -n user.note -v kept "$top/sparse"
    touch -d '2001-02-03 04:05:06.789' "$top/one"
}

assert_thawed() {
    timeout 10 touch "$1/.thawed" || fail "$1 is still frozen"
    rm "$1/.thawed"
}

trace_instance() {
    mkdir -p "$WORK/tracefs"
    mountpoint -q "$WORK/tracefs" || mount_at tracefs "$WORK/tracefs" -t tracefs
    echo "$WORK/tracefs/instances/bootshift-$1"
}

has_no_loop_on() { [ -z "$(losetup -j "$1")" ]; }

# assert_nothing_left PID DISK...: no trace instance of that process, and no loop device on those disks.
assert_nothing_left() {
    local disk
    wait_until 10 test ! -e "$(trace_instance "$1")"
    shift
    for disk; do
        wait_until 10 has_no_loop_on "$disk"
    done
}

# start_bootshift ARGUMENTS...: in the background, as $PID, with its output where `expect` puts it.
start_bootshift() {
    "$BOOTSHIFT" --state-dir "$WORK/state" "$@" >"$WORK/out" 2>"$WORK/err" </dev/null &
    PID=$!
    defer end_bootshift
}

end_bootshift() {
    [ -z "${PID:-}" ] || ! jobs -p | grep -qx "$PID" || kill -KILL "$PID"
}

await_line() { wait_until 120 grep -qsF -- "$1" "$WORK/err"; }

# await_exit STATUS
await_exit() {
    local status=0
    wait "$PID" 2>/dev/null || status=$?
    [ "$status" = "$1" ] || fail "exit status $status, not $1: $(cat "$WORK/err")"
}

# The value of a jq expression over the last `expect`'s output.
result() { jq -r "$1" "$WORK/out"; }

# refused TEXT IMAGE ARGUMENTS...: exit 3, the cause named, and the image as it was.
refused() {
    local text=$1 image=$2 before
    shift 2
    before=$(digest "$image")
    expect 3 bootshift "$@"
    assert_said "$text"
    assert_equal "$(digest "$image")" "$before" "$image after a refusal"
}
