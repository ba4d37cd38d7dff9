# shellcheck shell=bash
# `bootshift bench` and `report`. No test here judges a speed: scripts/benchmark does that.

# A mounted filesystem of its own at $WORK/fs, on $DEVICE.
small_filesystem() {
    truncate -s "${1:-64M}" fs.img
    mke2fs -q -t ext4 fs.img
    DEVICE=$(attach fs.img)
    mount_at "$DEVICE" fs
}

free_blocks() { sync -f fs && stat -f -c %f fs; }
free_blocks_are() { test "$(free_blocks)" "$@"; }

test_a_directory_is_measured_through_a_file_that_leaves_no_trace() {
    local free
    small_filesystem
    free=$(free_blocks)
    make_board rpi4
    add_usb_drive "$DEVICE"
    grep " $WORK/fs " /proc/self/mountinfo >sysroot/proc/self/mountinfo
    set_throttled 50005
    expect 0 on_board bench fs --size 2M --repeat 3 --json --save run.json
    assert_json '[.runs[0].tests[].name] == ["seq-read", "seq-write", "rand-read-4k", "rand-write-4k"]'
    assert_json 'all(.runs[0].tests[]; .bytes == 2097152 and .repeats == 3 and .iops > 0 and
        .best_bytes_per_second >= .bytes_per_second and .latency_us.p99 >= .latency_us.p50)'
    assert_json '.runs[0] | .board_id == "rpi4" and .model == "Samsung PSSD T7" and .driver == "uas" and
        .cpu_mhz == 1500 and .governor == "ondemand" and .under_voltage and .throttled and .caveat == null'
    assert_lacks "$(cat out run.json)" SECRET
    assert_equal "$(ls -A fs)" lost+found
    assert_equal "$(free_blocks)" "$free"
    mv out printed.json
    expect 0 bootshift report run.json printed.json
    assert_said 'Buffalo'
}

test_every_suite_runs_without_filling_a_small_filesystem() {
    local suite
    small_filesystem 32M
    for suite in crystal hdparm disks system; do
        expect 0 bootshift bench "$DEVICE" --suite $suite --size 1M --json
        assert_json '.runs[0] | .skipped == [] and all(.tests[]; .bytes_per_second > 0)'
    done
    # With the recipe's 4.9 GiB cut down.
    sed 's/^count = 102400/count = 4000/; s/^count = 16$/count = 2/' "$ROOT/suites/dd.ini" >dd.ini
    expect 0 bootshift bench fs --suite dd.ini --json
    assert_json '.runs[0].tests | map({(.name): .}) | add | length == 7 and ."write-8k".bytes == 32768000 and
        ."write-8k-unflushed".seconds < ."write-8k".seconds'
    fallocate -l $(($(stat -f -c '%a * %S' fs) - 4000000)) fs/filler
    expect 3 bootshift bench fs
    assert_said 'too little free space'
}

test_the_scratch_file_goes_with_a_killed_process() {
    local free pid
    small_filesystem
    free=$(free_blocks)
    printf '%s\n' '[forever]' 'span = 8M' 'count = unlimited' >forever.ini
    "$BOOTSHIFT" --state-dir state bench fs --suite forever.ini >out 2>err &
    pid=$!
    wait_until 20 free_blocks_are -lt "$free"
    kill -KILL $pid
    wait $pid || true
    wait_until 20 free_blocks_are -eq "$free"
    assert_equal "$(ls -A fs)" lost+found
}

test_a_raw_disk_is_only_read() {
    local before device
    make_pi_card card.img
    before=$(digest card.img)
    device=$(attach card.img)
    expect 0 bootshift bench "$device" card.img --suite disks --samples 7 --sample-size 1M --json
    assert_json 'all(.runs[]; (.tests[0].samples | length) == 7 and .skipped[0].name == "sample-write")'
    assert_json '.runs[0].caveat == null and (.runs[1].caveat | contains("image"))'
    assert_equal "$(digest "$device")" "$before"
}

test_destructive_has_the_guards_of_a_wipe() {
    local before device
    make_pi_card card.img
    device=$(attach card.img)
    mount_at "${device}p2" root -o ro,noload
    before=$(digest "$device")
    expect 3 bootshift bench "$device" --destructive --yes
    assert_said mounted
    umount root
    expect 3 bootshift bench "$device" --destructive
    assert_said rootfs
    expect 3 bootshift bench "$device" "$device" --destructive --yes
    expect 3 bootshift bench "$device" --destructive --yes --save missing/run.json
    expect 3 bootshift bench card.img --save card.img
    expect 0 bootshift bench "$device" --destructive --yes --dry-run
    assert_equal "$(digest "$device")" "$before"

    expect 0 bootshift bench "$device" --destructive --yes --size 2M --json
    assert_json '.runs[0].tests | length == 4'
    assert_no_table "$device"
    [ "$(head -c 2M card.img | gzip | wc -c)" -gt 2097152 ] || fail "the test data can be compressed"
}

test_a_mounted_partition_stands_for_its_filesystem() {
    local device
    make_pi_card card.img
    device=$(attach card.img)
    expect 3 bootshift bench "${device}p2"
    mount_at "${device}p2" root
    expect 0 bootshift bench "${device}p2" --size 1M --json
    assert_json '.runs[0].access == "scratch file on ext4"'
}

test_memory_is_not_passed_off_as_a_drive() {
    mount_at none memory -t tmpfs -o size=32M
    expect 0 bootshift bench memory --size 1M
    assert_said 'This is tmpfs'
    mount_at none cached -t ramfs
    expect 0 bootshift bench cached --size 1M
    assert_said 'no direct I/O'
}

test_bad_arguments_and_suites_are_refused() {
    expect 2 bootshift bench . --suite fastest
    assert_said 'crystal, dd, disks, hdparm, quick, system'
    expect 2 bootshift bench . --repeat 0
    expect 2 bootshift bench . --samples 5
    expect 2 bootshift bench . --format pdf
    printf '%s\n' '[mine]' 'block = 1000' >mine.ini
    expect 3 bootshift bench . --suite mine.ini
    assert_said 'mine.ini: line 2: block'
    expect 3 bootshift bench missing
}

test_report_reads_the_kept_sample_in_every_format() {
    local sample=$ROOT/tests/formats/bench-v1.json
    expect 0 bootshift report "$sample" --html page.html
    assert_said 'The card reaches class A1'
    grep -Eq '^  ssd +#{14} .* [0-9.]+x$' out
    assert_equal "$(grep -c '^  .\{79,\}x$' out || true)" 0 "rows past 80 columns"
    grep -q '<polyline' page.html
    expect 1 grep -E '<script|https?:|src=' page.html
    expect 0 bootshift report "$sample" --format markdown
    assert_said '| seq-read | ssd |'
    expect 0 bootshift report "$sample" --format csv
    assert_equal "$(wc -l <out)" "$(jq '[.runs[].tests[]] | length + 1' "$sample")"
    expect 0 bootshift report "$sample" --json
    assert_equal "$(jq -S '.runs | map(del(.findings))' out)" "$(jq -S '.runs | map(del(.findings))' "$sample")"
}

test_names_stay_text_in_every_format() {
    jq '.runs[0] |= (.label = "=1+1,\"x\"" | .model = "<script>a|b\u001b[2J" | .tests[0].name = "<img src=x>")' \
        "$ROOT/tests/formats/bench-v1.json" >odd.json
    expect 0 bootshift report odd.json --html page.html
    assert_lacks "$(cat out)" $'\e'
    expect 1 grep -E '<script|<img' page.html
    expect 0 bootshift report odd.json --format csv
    assert_said "\"'=1+1,\"\"x\"\"\","
    expect 0 bootshift report odd.json --format markdown
    assert_said '\<script\>a\|b'
}

test_report_without_files_shows_before_and_after() {
    local sample=$ROOT/tests/formats/bench-v1.json
    expect 3 bootshift report
    mkdir state
    jq '.runs[0].boot_seconds = 30' "$sample" >state/bench-before.json
    expect 0 bootshift report
    assert_said 'from before the copy'
    jq '.runs |= [.[1] | .label = "after" | .boot_seconds = 12]' "$sample" >state/bench-after.json
    expect 0 bootshift report
    grep -Eq '^  after .* 12.0 +2.5x$' out
    expect 0 bootshift report --json
    assert_json '[.runs[].label] == ["before", "after"]'
}

test_damaged_and_newer_files_are_refused() {
    local change
    for change in '.version = 2' '.format = "other"' '.runs = []' '.runs[0] = 5' '.runs[0].tests[0] = null' \
        '.runs[0].tests[0].bytes_per_second = -1' '.runs[0].tests[0].samples = ["x"]' '.runs |= [.[0] | limit(33; repeat(.))]'; do
        jq "$change" "$ROOT/tests/formats/bench-v1.json" >bad.json
        expect 3 bootshift report bad.json
    done
    head -c 300 "$ROOT/tests/formats/bench-v1.json" >bad.json
    expect 3 bootshift report bad.json
}

test_migrate_compares_card_and_drive_and_saves_the_run() {
    make_pi_card card.img
    make_board rpi4
    sys_put etc/bootshift/suites/quick.ini "$(sed 's/^size = .*/size = 2M/' "$ROOT/suites/quick.ini")"
    truncate -s 256M drive.img
    expect 0 on_board migrate --from card.img drive.img --yes
    assert_said SPEED-UP
    assert_clean drive.img 2
    expect 0 bootshift report --json
    assert_json '[.runs[] | [.label, (.tests | length)]] == [["card", 2], ["drive", 4]]'
    expect 0 bootshift report --format csv
    assert_contains "$(<err)" 'before the copy'
    assert_lacks "$(<out)" 'before the copy'
}
