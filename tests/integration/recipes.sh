# shellcheck shell=bash
# The commands of docs/recipes.md, on a stand-in board that has moved to its drive.
. "$ROOT/tests/integration/lib/layouts.sh"
. "$ROOT/tests/integration/lib/switch.sh"

moved_board() {
    set_up odroid-xu4 hardkernel
    migrate
    first_boot_with "$card" /media/boot 0
    mount_partition "$drive" 2 top
    echo 'written on the drive' >top/news
    umount top
    truncate -s 256M further.img
    further=$(attach further.img)
    add_usb_drive "$further"
    mkdir nas
}

# follow TITLE [OPTION...]: only the paths are changed, and the question is answered.
follow() {
    local commands words
    commands=$(sed -n "/^## $1\$/,/^## /p" "$ROOT/docs/recipes.md" | sed -n 's/^bootshift //p' |
        sed "s|/dev/sda|${drive:-}|; s|/dev/sdb|${further:-}|; s|/var/tmp|.|; s|/mnt/nas|nas|")
    [ -n "$commands" ] || fail "there is no recipe '$1'"
    while read -ra words; do
        [ "${words[0]}" != bench ] || words+=(--suite brief.ini)
        expect 0 on_board "${words[@]}" --yes "${@:2}"
    done <<<"$commands"
}

assert_has_news() { assert_equal "$(read_file "$1" 2 /news)" 'written on the drive'; }

test_spare_backup_and_second_board() {
    moved_board
    follow 'A nightly spare'
    assert_has_news "$further"
    wipefs -qa "$further"
    follow 'A backup, and its restore'
    assert_has_news nas/board.img
    assert_has_news "$further"
    assert_fills_partition "$further" 2
    expect 0 on_board verify "$further"
    follow 'A second board'
    assert_equal "$(read_file "$further" 2 /etc/hostname)" shed
}

test_a_larger_drive() {
    moved_board
    follow 'A larger drive' --from "$drive" --no-bench
    assert_has_news "$further"
    assert_names_root "$(loader_root "$card")" "$further"
}

test_a_drive_that_already_holds_data() {
    moved_board
    make_shared_drive further.img 256M 1 <<<$'label: gpt\nsize=20M'
    remember_kept further.img
    follow 'A drive that already holds data' --from "$drive" --no-bench
    assert_equal "$(read_file "$further" 3 /news)" 'written on the drive'
    ROOT_NUMBER=3 assert_names_root "$(loader_root "$card")" "$further"
    assert_kept further.img
}

test_a_drive_with_a_data_partition() {
    make_board rpi4
    make_data_disk drive.img
    drive=drive.img further=further.img
    truncate -s 170M further.img
    follow 'A card as the spare of a large drive'
    assert_equal "$(partx -go NR further.img | xargs)" '1 2'
    further=larger.img
    truncate -s 400M larger.img
    follow 'More room for the data partition'
    assert_equal "$(partition_size larger.img 3)" $((240 << 20))
}

test_a_data_partition_and_a_root_with_snapshots() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() { equip_for_btrfs; }
    moved_board
    follow 'A partition for the data' --from "$drive" --no-bench
    assert_has_news "$further"
    assert_contains "$(fstab_of "$further")" "PARTUUID=$(partuuid "$further" 3) /srv ext4"
    expect 0 on_board rollback -y --from "$drive"
    further=$(blank fourth 600M)
    add_usb_drive "$further"
    follow 'A root with snapshots' --from "$drive" --no-bench
    assert_equal "$(in_system_of "$further" cat news)" 'written on the drive'
    assert_contains "$(read_file "$card" 1 /boot.ini)" rootflags=subvol=@
}

test_back_to_the_card() {
    moved_board
    follow 'Back to the card, with the data'
    assert_has_news "$card"
    assert_names_root "$(loader_root "$card")" "$card"
}

test_benchmarking_again() {
    make_board odroid-xu4
    printf '%s\n' '[suite]' 'size = 4M' '[read]' 'seconds = 1' >brief.ini
    follow 'Benchmarking again'
    assert_said SPEED-UP
}
