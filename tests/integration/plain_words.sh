# shellcheck shell=bash
# What is said of disks is true of them: that they are there, that they work, and what they are.
. "$ROOT/tests/integration/lib/life.sh"

said() { cat out err; }

test_status_tells_of_a_card_that_is_gone_and_a_drive_that_fails() {
    local card drive
    make_board rockpi4
    add_spi_flash 'nvme mmc1 mmc0'
    make_distro radxa_os card.img
    truncate -s 160M drive.img
    sim_start drive=drive.img
    card=$(attach card.img) drive=$(sim_attach drive)
    add_card "$card"
    add_nvme_drive "$drive"
    migrate
    arrive_on "$drive"
    expect 0 on_board status
    assert_said "The card's data is that of"
    assert_lacks "$(said)" 'label'
    sys_put etc/fstab "LABEL=$(fs_tag "$card" 2 LABEL) / ext4 defaults 0 1"
    expect 0 on_board status -J
    assert_json '[.notes[] | select(.code == "duplicate-labels")] | length == 1'

    expect 0 on_board wipe -y "$card"
    expect 0 on_board status
    assert_said 'The card is not attached, or has been erased'
    assert_lacks "$(said)" "card's data"
    assert_lacks "$(said)" 'may come out'

    sim gone drive
    expect 0 on_board status
    assert_said 'IS FAILING'
    assert_lacks "$(said)" succeeded
    assert_lacks "$(said)" 'as root'
}

test_status_warns_when_the_card_with_the_kernel_is_gone() {
    set_up rpi3 raspios_bookworm
    migrate
    assert_json '.switch.mode == "root-only"'
    first_boot_with "$card" /boot/firmware 0
    without "$card" expect 0 on_board status
    assert_said 'THE BOARD WILL NOT START'

    # No advice names a disk that cannot be started.
    expect 0 on_board clone -n "$drive" board.img.zst
    assert_lacks "$(said)" 'bootshift switch'
}

test_a_move_between_two_drives_speaks_of_no_card() {
    local old new command
    make_board rockpi4
    add_spi_flash 'nvme usb mmc1 mmc0'
    make_distro radxa_os old.img
    old=$(attach old.img) new=$(add_another new add_nvme_drive)
    add_usb_drive "$old"
    start_from "$old"
    expect 0 on_board migrate -y --no-bench --from "$old" "$new"
    said >all
    start_from "$new"
    for command in 'verify --first-boot' status "finish -n --from $old" "wipe -n $old" "clone -n $new $old" \
        "rollback -y --with-data --from $old"; do
        # shellcheck disable=SC2086 # its words
        on_board $command >>all 2>&1 || true
        message_on "$old" >>all 2>/dev/null || true
    done
    assert_contains "$(<all)" "The old drive's data is that of"
    assert_contains "$(<all)" 'OLD DRIVE'
    assert_equal "$(sed 's/--from CARD//' all | grep -iw card || true)" "" "the lines that speak of a card"
}
