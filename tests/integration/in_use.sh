# shellcheck shell=bash
# A shutdown and a first boot on a board that others write to, fill up and upgrade meanwhile.
. "$ROOT/tests/integration/lib/waiting.sh"

test_a_writer_that_is_left_is_never_signalled_and_bars_the_switch() {
    waiting_board rpi4 raspios_bookworm
    (trap 'touch "$WORK/signalled"' TERM HUP && exec 3>>root/lines && while :; do sleep 0.2; done) &
    local writer=$!
    defer end_process -KILL "$writer"
    wait_until 5 test -e root/lines
    shut_down 1
    assert_json ".error.message | contains(\"still in use\") and contains(\"pid $writer\")"
    assert_pi_keeps_to_the_card
    kill -0 "$writer"
    [ ! -e signalled ] || fail 'the writer was signalled'
    kill -KILL "$writer"
    wait "$writer" || true
    sleep 0.3
    work
    shut_down 0
    assert_json '.catch_up.switched'
    assert_pi_caught_up
}

# after_the_copy SCRIPT: runs once, when the boot files are being edited.
after_the_copy() {
    mkdir -p hooks
    echo "$1" >hooks/once
    printf '%s\n' '#!/bin/sh' "cd '$WORK'" \
        "case \"\$*\" in *\" - \"*bootshft.new*) [ ! -e hooks/once ] || { nsenter -t $$ -m -w sh hooks/once; rm hooks/once; } ;; esac" \
        "exec $(command -v mcopy) \"\$@\"" >hooks/mcopy
    chmod +x hooks/mcopy
    PATH=$WORK/hooks:$PATH
}

test_a_write_after_the_last_copy_bars_the_switch_but_the_kernels_own_does_not() {
    waiting_board rpi4 raspios_bookworm
    install -d -m 700 root/private
    after_the_copy 'echo late >root/late; echo late >root/private/secret-name'
    shut_down 1
    assert_json '.error.message | contains("/late has changed") and contains("/private/... has")'
    assert_pi_keeps_to_the_card
    assert_lacks "$(message_on "$card")" secret-name

    echo 'fstrim root' >hooks/once
    work
    shut_down 0
    [ ! -e hooks/once ] || fail 'nothing was trimmed'
    assert_json '.catch_up.switched'
    assert_equal "$(read_file "$drive" 2 /late)" late
}

test_the_catch_up_is_on_record_with_one_instant() {
    waiting_board rpi4 raspios_bookworm
    work
    after_the_copy 'sleep 1.1'
    shut_down 0
    local instant
    instant=$(result .catch_up.snapshot_time)
    umount root
    first_boot_with "$drive" /boot/firmware 0
    assert_said 'The last catch-up wrote'
    expect 0 on_board status -J
    assert_json ".migration | [.card.data, .parted, .last_catch_up.snapshot_time] | all(. == \"$instant\")"
    assert_json '.migration | .last_catch_up.bytes_written > 300000 and .stranded.files == 0'
}

test_a_write_that_escaped_the_catch_up_is_named_at_the_first_boot() {
    waiting_board rpi4 raspios_bookworm
    shut_down 0
    mkdir -p root/home/pi
    echo escaped >root/home/pi/late
    umount root
    first_boot_with "$drive" /boot/firmware 4
    assert_equal "$(state_on "$drive")" confirmed
    assert_contains "$(flat_message_on "$drive")" '1 file, such as /home/pi/late'
}

# assert_move_waits WORDS: the drive is level, and the next boot of the card is no failed trial.
assert_move_waits() {
    assert_json '.catch_up.switched | not'
    assert_equal "$(armed_tryboot)" 0
    reboot_to_the_card
    assert_equal "$(state_on "$card")" switched
    assert_contains "$(flat_message_on "$card")" "$1"
}

stage_an_update() {
    expect 0 on_board boot -y --from "$card" --order sd,usb,nvme
    assert_differ "$(staged_order "$card")" none
}

test_a_bootloader_update_or_a_kexec_makes_the_move_wait_one_reboot() {
    waiting_board rpi4 raspios_bookworm
    work
    shut_down 0 kexec
    assert_move_waits 'kexec skips the boot loader'
    assert_pi_caught_up
    stage_an_update
    shut_down 0
    flash_staged "$card"
    assert_move_waits 'would have spent the trial boot'
    shut_down 0
    assert_json '.catch_up.switched'
    assert_equal "$(armed_tryboot)" 1
    assert_lacks "$(flat_message_on "$drive")" 'was not tried'
}

test_a_trial_that_is_armed_already_is_called_off_for_such_an_update() {
    waiting_board rpi4 raspios_bookworm --no-catch-up
    assert_equal "$(armed_tryboot)" 1
    stage_an_update
    shut_down 0
    assert_equal "$(armed_tryboot)" 0
    flash_staged "$card"
    run_from "$card"
    expect 4 on_board verify --first-boot
    assert_equal "$(state_on "$card") $(armed_tryboot)" 'switched 1'
}

test_ubuntus_own_trial_makes_the_move_wait_one_reboot() {
    ADD_DRIVE=add_nvme_drive waiting_board rpi5 ubuntu
    local boot
    boot=$card@@$(partition_start "$card" 1)
    mmd -i "$boot" ::new
    mcopy -i "$boot" - ::new/state <<<unknown
    sync "$card"
    shut_down 0
    assert_move_waits "Ubuntu's own trial"
    mcopy -oi "$boot" - ::new/state <<<good
    sync "$card"
    shut_down 0
    assert_json '.catch_up.switched'
}

fill_card() {
    local size
    for size in 1M 1k; do
        dd if=/dev/urandom of="root/filler-$1-$size" bs=$size status=none 2>/dev/null || true
        sync -f root
    done
    ! head -c 8k /dev/urandom 2>/dev/null >"root/one-more-$1" || fail 'the card is not full'
}

held_back() { cat "/sys/fs/ext4/$(basename "$(findmnt -no SOURCE root)")/reserved_clusters"; }

set_up_larger_drive() {
    make_board rpi4
    make_distro raspios_bookworm card.img
    attach_pair
    mount_card
}

test_a_card_that_is_full_is_moved() {
    local held
    set_up_larger_drive
    # As on a card of some gigabytes, and with room for a program that was built with sanitizers.
    echo $((($(stat -c %s "$BOOTSHIFT") / 500000 + 16) * 1024 * 1024 / $(stat -fc %S root))) >"/sys/fs/ext4/$(basename "$(findmnt -no SOURCE root)")/reserved_clusters"
    held=$(held_back)
    fill_card first
    migrate_running
    fill_card second
    shut_down 0
    assert_json '.catch_up.switched'
    assert_equal "$(held_back)" "$held" 'what ext4 keeps back'
    read_file "$drive" 2 /filler-first-1M | cmp - root/filler-first-1M
    assert_no_file "$drive" 2 /var/lib/bootshift/reserve.1
}

test_a_card_that_runs_out_of_inodes_is_moved() {
    set_up_larger_drive
    migrate_running
    mkdir root/many
    (cd root/many && seq "$(stat -fc %d .)" | xargs touch)
    assert_equal "$(stat -fc %d root)" 0
    shut_down 0
    assert_json '.catch_up.switched'
}

test_the_shutdown_needs_nothing_from_a_usr_local_of_its_own() {
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() { echo 'LABEL=elsewhere /usr/local ext4 nofail 0 2' >>tree/root/etc/fstab; }
    waiting_board rpi4 raspios_bookworm
    local run
    run=$(grep -oP 'ExecStart=/bin/sh \K\S+' root/etc/systemd/system/bootshift-shutdown@.service)
    assert_lacks "$run" /usr/local
    cmp "root$(grep -oP 'for program in \K\S+' "root$run")" "$BOOTSHIFT"
    [ ! -e root/usr/local/lib/bootshift ] || fail 'something was put beneath the mount'
    shut_down 0
    assert_json '.catch_up | .switched and .changed_on_target == []'
    expect 0 on_board rollback -y --from "$card"
    [ ! -e "root$(dirname "$run")" ] || fail 'the helpers were left'
}

test_a_good_boot_ends_the_trial_though_the_rest_fails() {
    set_up rpi4 raspios_bookworm
    start_from "$card"
    migrate
    start_from "$drive"
    board_mounts "$drive" 1 /boot/firmware vfat
    mount_partition "$drive" 2 system
    ln -s "$WORK/system/etc/bootshift" sysroot/etc/bootshift
    sys_put run/bootshift/watch ''
    # Without mtools, neither disk can be looked into.
    mkdir broken
    printf '#!/bin/sh\nexit 2\n' | tee broken/m{dir,copy,type} >/dev/null
    chmod +x broken/*
    PATH=$WORK/broken:$PATH expect 1 on_board verify --first-boot
    assert_equal "$(cat sysroot/run/bootshift/watch) $(cat system/etc/bootshift/role)" 'off trial'
    [ ! -e system/etc/bootshift/on-trial ] || fail 'the trial goes on'
    test -e "sysroot$(grep -oP 'ConditionPathExists=!\K.*good.*' system/etc/systemd/system/bootshift-deadline.service)"
    umount system
    rm sysroot/etc/bootshift

    # The one-shot boot is spent, so the card starts. It finishes the switch, and does not give the drive up.
    start_from "$card"
    expect 4 on_board verify --first-boot
    assert_equal "$(state_on "$card") $(state_on "$drive") $(staged_order "$card")" 'confirmed confirmed 0xf14'
    assert_no_file "$drive" 2 /etc/bootshift/good-boot
}

test_verify_names_the_services_that_have_failed_since() {
    mkdir bin
    cat >bin/systemctl <<'SCRIPT'
#!/bin/sh
case "$*" in
*--state=active*) printf '%s loaded active running A service\n' ssh.service postgresql@15-main.service nginx.service ;;
*--state=failed*) printf '%s loaded failed failed A service\n' always-broken.service postgresql@15-main.service ;;
esac
SCRIPT
    chmod +x bin/systemctl
    PATH=$WORK/bin:$PATH
    waiting_board odroid-xu4 armbian --no-catch-up
    umount root
    arrive_on "$drive"
    mkdir -p sysroot/run/systemd/system
    expect 0 on_board verify -J
    assert_json '.migration.failed_services == ["postgresql@15-main.service"]'
    assert_json 'any(.notes[]; .code == "services-failed")'
}
