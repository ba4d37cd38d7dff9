# shellcheck shell=bash
# `finish`, and what a removal of the package leaves of a move.
. "$ROOT/tests/integration/lib/life.sh"

# Every path of a disk's root, but for the list of the disks that it came from.
paths_on() { on_root "$1" find . -path ./.bootshift-copy -prune -o -print | sort; }

finish() { expect "$1" on_board finish -Jy --from "${2:-$card}"; }

test_finish_leaves_an_ordinary_system_and_a_way_back() {
    local before
    set_up_rock 'nvme mmc1 mmc0'
    on_root "$card" mkdir -p etc/{profile.d,systemd/system/multi-user.target.wants} usr/local/lib
    on_root "$card" touch etc/{profile.d/own.sh,systemd/system/multi-user.target.wants/own.service}
    before=$(paths_on "$card")
    migrate
    finish 3
    assert_said 'has not had its good boot'
    arrive_on "$drive"
    write_diary "$card" 'written in an outage'
    on_root "$drive" sed -i "\$a PARTUUID=$(partuuid "$card" 1) /srv vfat nofail 0 0" etc/fstab
    expect 0 on_board finish -nJ --from "$card"
    assert_json .card_needed
    on_root "$drive" sed -i /srv/d etc/fstab

    finish 0
    assert_json '(.card_needed | not) and .only_on_card == ["partition 2: /diary"]'
    assert_equal "$(diff <(echo "$before") <(paths_on "$drive"))" "" "the drive's paths against an untouched system's"
    assert_boots_alone "$drive"
    finish 0 "$drive"
    assert_json 'has("card") | not'

    # The card still says that it is old, and leaves the drive alone.
    start_from "$card"
    expect 4 on_board verify --first-boot
    assert_said 'OLD CARD'
    assert_no_file "$drive" 2 /etc/bootshift/role
    start_from "$drive"
    expect 3 on_board wipe -y "$card"
    assert_said /diary
    expect 0 on_board rollback -y --from "$card"
    assert_card_restored
}

test_a_card_that_starts_the_drive_has_to_come_out_first() {
    set_up_rock 'mmc1 nvme mmc0'
    migrate
    assert_json '.switch.card_starts_drive and .switch.mode == "full"'
    arrive_on "$drive"
    finish 3
    assert_said 'take the card out'
    has_file "$drive" 2 /usr/local/lib/bootshift/kernel-hook
    without "$card" finish 0 "$drive"
    assert_no_file "$drive" 2 /usr/local/lib/bootshift/kernel-hook

    # As a spare, it holds an ordinary system too.
    start_from "$drive"
    write_diary "$drive" later
    expect 0 on_board backup -y --from "$drive" "$card"
    assert_equal "$(on_root "$card" find . -path '*/*bootshift*' ! -path './.bootshift-copy*' ! -type d)" "" "what the card keeps of the move"
    assert_equal "$(diary_on "$card")" later
    assert_boots_alone "$card"
}

test_what_a_needed_card_relies_on_stays() {
    set_up rockpi4 radxa_os add_nvme_drive
    migrate
    arrive_on "$drive"
    finish 0
    assert_json '.card_needed'
    assert_no_file "$drive" 2 /var/lib/bootshift/message
    upgrade_kernel
    [ -e system/media/mmcboot/boot/vmlinuz-6.2.0 ] || fail "the new kernel did not reach the card"
    [ -e system/usr/local/lib/bootshift/kernel-hook ] || fail "the hook is gone"
}

test_kernels_reach_the_card_after_a_purge() {
    local helpers=/usr/local/lib/bootshift
    set_up_rock 'mmc1 nvme mmc0'
    migrate
    arrive_on "$drive"

    mount_partition "$drive" 2 system
    rm -rf "system$helpers"/{bin,lib}
    cp "$BOOTSHIFT" system/usr/sbin
    cp "$ROOT"/debian/{prerm,postrm,postinst} system
    sed -i "s#\\bawk #$(realpath /usr/bin/awk) #" system/prerm # that system has no /etc/alternatives
    expect 0 in_system "$WORK/system" /prerm remove
    assert_said "$helpers/bin/bootshift finish"
    rm system/usr/sbin/bootshift
    in_system "$WORK/system" /postrm purge
    expect 0 in_system "$WORK/system" env LD_DEBUG=libs $helpers/run --version
    assert_said "calling init: $helpers/lib/libjson-c"
    cp -a "system$helpers" left

    # Without any copy, the hook says what to do.
    in_system "$WORK/system" /postinst configure
    expect 0 in_system "$WORK/system" /etc/kernel/postinst.d/zzzz-bootshift
    assert_said 'sudo apt install bootshift'
    umount system

    on_root "$drive" replace_kernel
    BOOTSHIFT=$WORK/left/bin/bootshift expect 0 on_board verify --settle
    has_file "$card" 2 /boot/vmlinuz-6.2.0
}
