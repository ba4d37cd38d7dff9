# shellcheck shell=bash
# A system beside partitions that are kept: migrate --beside, and a partition as the target.
. "$ROOT/tests/integration/lib/life.sh"

# set_up_shared BOARD DISTRO KEPT <sfdisk-script
set_up_shared() {
    make_shared_drive drive.img "${DRIVE_SIZE:-256M}" "$3"
    make_board "$1"
    make_distro "$2" card.img
    card=$(attach card.img)
    drive=$(attach drive.img)
    add_card "$card"
    add_usb_drive "$drive"
    original=$(boot_digest "$card")
    sys_put proc/sys/kernel/random/boot_id first
    remember_kept drive.img
}

# as_number N COMMAND...: for the helpers that take the root's number for granted.
as_number() { ROOT_NUMBER=$1 "${@:2}"; }

assert_starts_like_the_card() {
    assert_equal "$(blkid -p -o value -s PTTYPE "$1") $(partition_field "$1" 1 type)" "dos $(partition_field "$card" 1 type)"
    cmp -i 512 -n $(($(partition_start "$card" 1) - 512)) "$card" "$1"
}

test_a_spare_without_the_loaders_partitions_says_that_it_needs_the_card() {
    set_up_shared rockpi4 radxa_old 1 <<<$'label: gpt\nsize=40M'
    expect 0 on_board migrate -y --no-bench --beside --root-size 100M --from "$card" "$drive"
    expect 0 on_board clone -Jy "$drive" spare.img --shrink
    assert_json '.verdict == "unchecked" and all(.notes[]; .code != "boots-alone")
        and any(.notes[]; .code == "boot-elsewhere" and (tostring | test("needs the card")))'
}

test_a_life_in_the_free_space() {
    set_up_shared odroid-xu4 hardkernel 1 <<<$'label: gpt\nsize=40M, name="my films"'
    head -c 2M /dev/urandom | dd of="$card" seek=1 conv=fsync status=none
    expect 0 on_board migrate -n --beside --from "$card" "$drive"
    assert_said $'Kept, with their IDs:\n   1  ext4 "films", 40.0 MiB\nNothing is erased.'
    start_from "$card"
    mkdir -p sysroot/run/systemd/system
    defer file_sync stop "$card"
    expect 0 on_board migrate -Jy --no-bench --beside --root-size 120M --from "$card" "$drive"
    assert_json '.mode == "root-only" and .verdict == "should-boot" and .plan.erased == []
        and [.plan.kept[].label] == ["films"] and [.plan.partitions[] | .number, .source_number] == [2, 1, 3, 2]'
    assert_equal "$(partition_size "$drive" 3)" $((120 << 20))
    assert_contains "$(sgdisk -v drive.img)" 'No problems found'
    test -b "${drive}p3"

    write_diary "$card" 'before the reboot'
    expect 0 on_board catch-up -y --from "$card" --at-shutdown reboot
    as_number 3 assert_names_root "$(loader_root "$card")" "$drive"
    assert_equal "$(as_number 3 diary_on "$drive")" 'before the reboot'
    as_number 3 first_boot_with "$card" /media/boot 0
    as_number 3 write_diary "$drive" 'on the drive'

    expect 0 on_board clone -y "$drive" spare.img --shrink
    assert_equal "$(partition_numbers spare.img), $(diary_on spare.img)" '1 2, on the drive'
    assert_names_root "$(loader_root spare.img)" spare.img
    assert_contains "$(read_file spare.img 2 /etc/fstab)" "PARTUUID=$(partuuid spare.img 1) /media/boot"
    assert_starts_like_the_card spare.img
    head -c 2M /dev/urandom | dd of="$card" seek=1 conv=fsync status=none
    expect 0 on_board clone -y "$drive" spare.img --shrink --update
    assert_starts_like_the_card spare.img

    rm -r sysroot/run 2>/dev/null || true
    expect 0 on_board rollback -y --with-data
    assert_equal "$(diary_on "$card")" 'on the drive'
    assert_card_restored
    start_from "$card"
    write_diary "$card" 'back on the card'
    expect 0 on_board clone -y --update "$card" "$drive"
    assert_equal "$(as_number 3 diary_on "$drive")" 'back on the card'
    expect 0 on_board switch -y "$drive"
    as_number 3 assert_names_root "$(loader_root "$card")" "$drive"
    as_number 3 first_boot_with "$card" /media/boot 0
    assert_kept drive.img
}

test_the_card_is_updated_from_a_drive_that_it_was_rolled_back_from() {
    set_up_shared odroid-xu4 hardkernel 1 <<<$'label: gpt\nsize=40M'
    expect 0 on_board migrate -y --no-bench --beside --root-size 120M --from "$card" "$drive"
    as_number 3 first_boot_with "$card" /media/boot 0
    as_number 3 write_diary "$drive" 'on the drive'
    expect 0 on_board rollback -y
    start_from "$card"
    expect 0 on_board clone -y --update "$drive" "$card"
    assert_equal "$(diary_on "$card")" 'on the drive'
    assert_names_root "$(loader_root "$card")" "$card"
    expect 0 on_board verify "$card"
}

test_a_partition_as_the_target_while_another_is_in_use() {
    # shellcheck disable=SC2317 # called by make_distro
    tweak_tree() { echo 'LABEL=films /srv ext4 defaults 0 2' >>tree/root/etc/fstab; }
    set_up_shared rpi4 raspios_bookworm 1 <<<$'label: dos\nsize=60M\ntype=5\ndrive.img5 : size=130M, type=7\ndrive.img6 : size=20M'
    partx -a --nr 5:6 "$drive" 2>/dev/null || true # where the kernel reads no tables
    mke2fs -q -L OLD "${drive}p5"
    mount_at "${drive}p5" old
    expect 3 on_board migrate -y --from "$card" "${drive}p5"
    assert_said "${drive}p5 is mounted"
    umount old
    expect 3 on_board migrate -y --from "$card" "${drive}p1"
    assert_said 'cannot boot without'
    expect 3 on_board migrate -y --mode full --from "$card" "${drive}p5"

    mount_at "${drive}p1" srv
    start_writer srv/writer
    expect 0 on_board migrate -Jy --no-bench --from "$card" "${drive}p5"
    stop_writer
    assert_json '.mode == "root-only" and .verdict == "should-boot" and [.plan.erased[].label] == ["OLD"]
        and [.plan.kept[].number] == [1, 2, 6] and [.plan.left_on_source[].number] == [1]
        and all(.notes[]; .code != "mount-not-found")'
    assert_one_instant srv/writer
    umount srv
    assert_clean "$drive" 1
    remember_kept drive.img
    assert_equal "$(partition_numbers "$drive") $(partition_field "$drive" 5 type)" '1 2 5 6 83'
    assert_equal "$(blkid -p -o value -s UUID "${drive}p5")" "$(fs_tag "$drive" 5 UUID)" "the kernel's partition"
    assert_contains "$(read_file "$drive" 5 /etc/fstab)" "PARTUUID=$(partuuid "$card" 1) /boot/firmware"
    as_number 5 assert_names_root "$(loader_root "$card")" "$drive"

    as_number 5 first_boot_with "$card" /boot/firmware 0
    expect 0 on_board diff "$card"
    as_number 5 write_diary "$drive" 'on the drive'
    expect 3 on_board clone -y --update --allow still-needed "$drive" "$card"
    assert_said 'rollback --with-data'
    expect 3 on_board clone -y "$drive" spare.img
    assert_said --keep-ids
    expect 0 on_board clone -Jy --allow root-only-source "$drive" lame.img
    assert_json 'all(.notes[]; .code != "mount-not-found")'
    expect 0 on_board clone -y --keep-ids "$drive" spare.img
    assert_equal "$(partuuid spare.img 5) $(as_number 5 diary_on spare.img)" "$(partuuid "$drive" 5) on the drive"
    as_number 5 write_diary "$drive" 'later'
    expect 0 on_board rollback -y --with-data
    assert_equal "$(diary_on "$card")" later
    assert_card_restored
    start_from "$card"
    write_diary "$card" 'back on the card'
    expect 0 on_board clone -y --update "$card" "$drive"
    assert_equal "$(as_number 5 diary_on "$drive")" 'back on the card'
    assert_contains "$(read_file "$drive" 5 /etc/fstab)" "PARTUUID=$(partuuid "$card" 1) /boot/firmware"
    assert_kept drive.img
}

# back_up_as_advised ARGUMENTS...: the refusal's commands.
back_up_as_advised() {
    local commands command
    expect 3 on_board backup -y --from "$drive" "$@"
    commands=$(tr '\n' ' ' <err | grep -oP "sudo +bootshift +\Kbackup[^']*") || fail "no command is named in: $(cat err)"
    while read -ra command; do
        expect 0 on_board "${command[@]}" -y
    done <<<"$commands"
}

test_a_root_in_a_named_partition_is_backed_up_as_its_refusal_advises() {
    set_up_shared rpi4 raspios_bookworm 1 <<<$'label: dos\nsize=20M\nsize=100M'
    mkdir nas
    expect 0 on_board backup -y --from "$card" "$WORK/spare.img"
    expect 0 on_board migrate -y --no-bench --from "$card" "${drive}p2"
    first_boot_with "$card" /boot/firmware 0
    back_up_as_advised "$WORK/spare.img"
    back_up_as_advised "$WORK/nas" --keep 1
    write_diary "$drive" 'next day'
    expect 0 on_board backup -y --from "$drive" NEW.img
    expect 0 on_board backup -y --from "$drive" "$WORK/nas"
    assert_equal "$(diary_on NEW.img), $(diary_on nas/backup-*.img)" 'next day, next day'
}

test_full_mode_hiding_and_wiping_leave_the_rest() {
    set_up_shared rpi3-plus raspios_bullseye 3 <<<$'label: dos\ndrive.img3 : start=200M'
    expect 0 on_board migrate -Jy --no-bench --beside --from "$card" "$drive"
    assert_json '.mode == "full"'
    assert_pi_copy "$card" "$drive"
    expect 0 on_board rollback -y --from "$card"
    on_root "$drive" touch etc/.fstab.bootshift-new # as a cut leaves it, and no file of the owner's
    expect 3 on_board clone -y "$card" "$drive"
    assert_said 'migrate --beside'
    expect 3 on_board bench -y --destructive "$drive"
    expect 0 on_board migrate -Jy --no-bench --beside --mode root-only --from "$card" "$drive"
    assert_json '[.plan.erased[].number] == [1, 2]'
    expect 0 on_board rollback -y --from "$card"

    local before
    before=$(digest "$drive")
    expect 0 on_board wipe -Jy "$drive" --backup undo.json
    assert_json '[.kept[].number] == [3] and [.erased[].number] == [1, 2]'
    assert_equal "$(fs_tag "$drive" 1 TYPE || true)$(fs_tag "$drive" 2 TYPE || true)" ''
    expect 0 on_board wipe -y "$drive" --restore undo.json
    assert_equal "$(digest "$drive")" "$before"
    expect 0 on_board wipe -y "$drive" --discard
    expect 0 on_board wipe -y "$drive" --discard
    expect 0 on_board wipe -y "$drive"
    assert_kept drive.img
    expect 0 on_board wipe -y "$drive" --all
    assert_no_table "$drive"
}

test_a_root_that_has_lost_its_uuid_is_rolled_back_without_touching_the_rest() {
    set_up_shared rockpi4 armbian 1 <<<$'label: dos\nsize=40M'
    expect 0 on_board migrate -y --beside --no-bench --from "$card" "$drive"
    destroy_superblock "$drive" 2
    expect 0 on_board rollback -y --from "$card"
    assert_card_restored
    assert_kept drive.img
}

# shellcheck disable=SC2153 # sim_pair sets these
test_the_benchmark_and_the_capacity_test_stay_in_the_free_space() {
    make_shared_drive drive.img 256M 1 <<<$'label: dos\nsize=100M'
    make_board odroid-xu4
    make_distro hardkernel card.img
    sim_pair
    remember_kept drive.img
    sim wrap drive $((128 << 20))
    expect 4 on_board migrate -y --beside --from "$CARD" "$DRIVE"
    assert_said 'fake or failing'
    assert_kept drive.img
    sim heal
    expect 0 on_board migrate -Jy --beside --from "$CARD" "$DRIVE"
    assert_json '.benchmark.runs[1].tests | any(.name | test("write"))'
    assert_kept drive.img
}

# cut_at STEP REQUEST ARGUMENTS...: from golden/, with a power cut at that request of that step.
cut_at() {
    cp --sparse=always golden/*.img .
    partx -u "$DRIVE"
    (
        sim after-lines "$1" after-requests "$2" cut "$BASHPID" "$2"
        exec "$BOOTSHIFT" --state-dir state --sysroot sysroot "${@:3}" >out 2>sim/log </dev/null
    ) &
    ! wait $! 2>/dev/null || fail "request $2 of step $1 never came"
    wait_until 60 has_no_loop_on "$DRIVE"
    wait_until 60 has_no_loop_on "$CARD"
    sim heal
    assert_kept drive.img
}

# step_of TEXT ARGUMENTS...: saves golden/, runs the command, and prints the number of the line with that text.
step_of() {
    mkdir -p golden
    cp --sparse=always card.img drive.img golden
    expect 0 on_board "${@:2}"
    grep -n -m 1 "^$1" err | cut -d: -f1
}

test_a_cut_leaves_the_old_gpt_or_the_new_and_an_update_can_be_finished() {
    local step request seen='' command=(migrate -y --no-bench --beside --root-size 100M)
    make_shared_drive drive.img 200M 1 <<<$'label: gpt\nsize=20M'
    make_board odroid-xu4
    make_distro hardkernel card.img
    sim_pair
    sim volatile drive
    remember_kept drive.img
    command+=(--from "$CARD" "$DRIVE")
    step=$(step_of 'Writing the partition table' "${command[@]}")
    for request in 4 6 8 10; do
        cut_at "$step" "$request" "${command[@]}"
        seen+="$(partition_numbers drive.img 2>/dev/null), "
    done
    assert_equal "$seen" '1, 1, 1 2 3, 1 2 3, '
    expect 0 on_board "${command[@]}"
    assert_contains "$(sgdisk -v drive.img)" 'No problems found'

    expect 0 on_board rollback -y --from "$CARD"
    write_diary "$CARD" today
    command=(clone -y --update "$CARD" "$DRIVE")
    step=$(step_of 'Putting the new data in place' "${command[@]}")
    cut_at "$step" 2 "${command[@]}"
    assert_equal "$(fs_tag drive.img 3 TYPE || true)" '' 'the filesystem of a root that is half replayed'
    expect 4 on_board verify "$DRIVE"
    expect 0 on_board clone -y --update "$DRIVE"
    assert_clean drive.img 3
    assert_equal "$(read_file drive.img 3 /diary)" today
    assert_kept drive.img
}

# mend_as_advised: the refusal's command of sfdisk, after which the plan is accepted.
mend_as_advised() {
    local words
    expect 3 on_board migrate -n --beside --from "$card" "$drive"
    read -ra words < <(tr '\n' ' ' <err | grep -oP 'sudo \Ksfdisk( +\S+){3}') || fail "no command is named in: $(cat err)"
    "${words[@]}" >/dev/null 2>&1 || true # a kernel that reads no tables says so
    expect 0 on_board migrate -n --beside --from "$card" "$drive"
}

test_refusals_name_a_way_out() {
    set_up_shared odroid-xu4 hardkernel 1 <<<$'label: dos\nlabel-id: 0x0\nsize=20M'
    mend_as_advised
    sfdisk -q --no-reread --no-tell-kernel "$drive" <<<$'label: gpt\nsize=20M\nsize=226M' >/dev/null
    expect 3 on_board migrate -n --beside --from "$card" "$drive"
    assert_said 'does not fit'
    partx -u "$drive"
    expect 0 on_board migrate -n --from "$card" "${drive}p2"
    sfdisk -q --no-reread --no-tell-kernel --delete "$drive" 2
    dd if=/dev/zero of="$drive" seek=2 count=1 conv=fsync status=none
    mend_as_advised
    expect 0 on_board migrate -n --from "$card" "$drive"
    assert_said 'add --beside'
}

test_large_sectors_and_a_backup_gpt_that_is_not_at_the_end() {
    make_board odroid-xu4
    make_distro hardkernel card.img
    truncate -s 64M drive.img
    drive=$(attach drive.img -b 4096)
    sfdisk -q --no-reread --no-tell-kernel "$drive" <<<$'label: gpt\nsize=20M'
    truncate -s 256M drive.img
    losetup -c "$drive"
    expect 0 on_board migrate -y --no-bench --beside --from card.img "$drive"
    assert_contains "$(sgdisk -v "$drive")" 'No problems found'
    (($(partition_size "$drive" 3) > 190 << 20)) || fail "root has not got the drive's new end"
    assert_equal "$(loader_root card.img)" "UUID=$(fs_tag "$drive" 3 UUID)"
}

test_another_filesystem_and_a_data_partition_in_the_free_space() {
    # shellcheck disable=SC2317 # called by make_distro
    tweak_tree() {
        tree_put root /srv/song one
        touch tree/root/usr/sbin/{mkfs.btrfs,btrfs,btrfstune,mke2fs}
        printf '%s\n' kernel/fs/{btrfs/btrfs,ext4/ext4}.ko >>"tree/root/usr/lib/modules/$DISTRO_KERNEL/modules.builtin"
    }
    DRIVE_SIZE=900M set_up_shared rpi4 raspios_bookworm 1 <<<$'label: gpt\nsize=40M'
    expect 0 on_board migrate -y --no-bench --beside --fs btrfs --root-size 400M --data /srv --from "$card" "$drive"
    assert_equal "$(fs_tag "$drive" 3 TYPE)" btrfs
    assert_contains "$(read_file "$card" 1 /cmdline.txt)" "root=PARTUUID=$(partuuid "$drive" 3) rootfstype=btrfs"
    mount_at "${drive}p4" data
    echo two >>"$(find data -name song)"
    umount data
    expect 0 on_board rollback -y --with-data --allow newer-target --from "$card"
    assert_equal "$(read_file "$card" 2 /srv/song | xargs)" 'one two'
    assert_card_restored
    expect 0 on_board clone -y --update "$card" "$drive"
    expect 0 on_board wipe -Jy "$drive"
    assert_json '[.kept[].number] == [1] and [.erased[].number] == [2, 3, 4]'
    assert_kept drive.img
}
