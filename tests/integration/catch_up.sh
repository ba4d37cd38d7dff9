# shellcheck shell=bash
# The catch-up: what is written to the card after migrate is on the drive before that starts.
. "$ROOT/tests/integration/lib/waiting.sh"

test_a_mounted_card_is_caught_up_by_hand() {
    set_up rpi4 raspios_bookworm
    mount_card
    touch root/obsolete
    mkdir -p root/srv/quiet/inside
    expect 0 on_board migrate -Jy --no-bench --catch-up --from "$card" "$drive"
    has_follower
    expect 0 on_board verify "$drive"
    mount_partition "$drive" 2 copy
    cmp {root,copy}/unchanged
    umount copy
    assert_pi_keeps_to_the_card
    work
    rm root/obsolete
    local before
    before=$(digest "$drive")
    expect 0 on_board catch-up -nJ --from "$card"
    assert_json '.bytes > 600000 and .bytes < 2000000'
    expect 3 on_board catch-up --from "$card"
    assert_equal "$(digest "$drive")" "$before" "the drive, before anyone has said yes"

    expect 0 noting_listings "$BOOTSHIFT" --state-dir "$WORK/state" --sysroot "$WORK/sysroot" catch-up -Jy --from "$card"
    assert_json '.catch_up | .followed and .switched and .changed_on_target == [] and .bytes_written < 2000000'
    assert_equal "$(times_listed quiet)" 0 "the readings of a directory that did not change"
    assert_pi_caught_up
    assert_no_file "$drive" 2 /obsolete
    assert_equal "$(staged_order "$card")" 0xf14
    wait_until 10 has_no_follower

    # As on another computer: no follower, and nothing mounted.
    work
    umount root
    expect 0 bootshift catch-up -Jy --from "$card"
    assert_json '.catch_up | (.followed | not) and .changed_on_target == []'
    mount_at "${card}p2" root
    assert_pi_caught_up
}

test_without_a_catch_up_the_plan_says_so_and_the_switch_is_made_at_once() {
    set_up rpi4 raspios_bookworm
    mount_card
    start_from "$card"
    expect 0 on_board migrate -n --no-bench --from "$card" "$drive"
    assert_said 'There is no catch-up, which needs systemd'
    expect 3 on_board migrate -y --no-bench --catch-up --from "$card" "$drive"
    run_from "$card"
    expect 0 on_board migrate -y --no-bench --no-catch-up --from "$card" "$drive"
    assert_said 'There is no catch-up: what is written'
    has_no_follower
    assert_equal "$(armed_tryboot)" 1
    work
    shut_down 0
    assert_equal "$(armed_tryboot)" 1
    assert_no_file "$drive" 2 /srv/readings
}

test_a_writer_that_outruns_the_card() {
    make_board rpi4
    make_distro raspios_bookworm card.img
    truncate -s 160M drive.img
    sim_start card=card.img
    card=$(sim_attach card)
    drive=$(attach drive.img)
    add_card "$card"
    add_usb_drive "$drive"
    mount_at "${card}p2" root
    defer file_sync stop "$card"
    head -c 20M /dev/zero >root/hot
    fio --name=hot --filename=root/hot --size=20M --rw=write --bs=1M --direct=1 --refill_buffers --time_based --runtime=300 \
        --thread >/dev/null &
    local writer=$!
    defer end_process "$writer"
    sim timing card 230 15 100 2000
    run_from "$card"
    expect 0 on_board migrate -y --no-bench --from "$card" "$drive"
    assert_said 'changes faster than it is copied'
    kill "$writer"
    wait "$writer" || true
    sim_time card instant
    work
    shut_down 0
    assert_pi_caught_up
    read_file "$drive" 2 /hot | cmp - root/hot
}

test_a_newer_bootshift_takes_over_from_the_follower() {
    local built=$BOOTSHIFT
    BOOTSHIFT=$WORK/bootshift
    cp "$built" "$BOOTSHIFT"
    waiting_board rpi4 raspios_bookworm
    rm "$BOOTSHIFT"
    cat "$built" - <<<newer >"$BOOTSHIFT"
    chmod +x "$BOOTSHIFT"
    work
    shut_down 0
    assert_json '.catch_up | .followed and .switched and .changed_on_target == []'
    assert_pi_caught_up
    read_file "$drive" 2 /usr/local/lib/bootshift/bin/bootshift | cmp - "$BOOTSHIFT"
}

test_shutdown_catches_up_and_only_then_arms_the_trial() {
    waiting_board rpi4 raspios_bookworm
    work
    expect 0 on_board status -J
    assert_json ".migration | .next_boot == \"card\" and .catch_up_bytes > 600000 and .catch_up_bytes < $LITTLE"
    expect 0 on_board status
    assert_said 'due at shutdown, about'
    expect 0 on_board catch-up -Jy --from "$card"
    assert_json '.catch_up | .followed and (.switched | not) and .changed_on_target == []'
    assert_pi_caught_up
    assert_pi_keeps_to_the_card

    work
    shut_down 0
    assert_json '.catch_up | .followed and .switched and .changed_on_target == []'
    assert_equal "$(armed_tryboot) $(trial_on "$drive")" '1 pending'
    assert_pi_caught_up
    umount root
    first_boot_with "$drive" /boot/firmware 0
    assert_equal "$(state_on "$drive") $(staged_order "$card")" 'confirmed 0xf14'
    assert_lacks "$(message_on "$drive")" 'only on the card'
    expect 3 on_board catch-up -y --from "$card"
    assert_said 'has taken over'
}

test_without_the_follower_it_compares() {
    waiting_board rpi4 raspios_bookworm
    has_follower
    kill -KILL "$(cat follower.pid)"
    work
    shut_down 0
    assert_json ".catch_up | (.followed | not) and .switched and .bytes_written < $LITTLE"
    assert_pi_caught_up
}

test_a_power_cut_before_it_leaves_the_card_in_charge() {
    waiting_board rpi4 raspios_bookworm
    work
    reboot_to_the_card
    assert_contains "$(message_on "$card")" 'did not finish'
    assert_pi_keeps_to_the_card
    work
    shut_down 0
    assert_json ".catch_up | .switched and .changed_on_target == [] and .bytes_written < $LITTLE"
    assert_equal "$(armed_tryboot)" 1
    assert_pi_caught_up
}

test_an_unplugged_drive_is_told_at_the_next_boot() {
    waiting_board rpi4 raspios_bookworm
    work
    without "$drive" shut_down 1
    assert_pi_keeps_to_the_card
    reboot_to_the_card
    assert_contains "$(message_on "$card")" 'the drive is not attached'
    shut_down 0
    assert_pi_caught_up
    assert_lacks "$(message_on "$drive") $(message_on "$card")" 'failed'
}

test_a_full_drive_is_told_at_the_next_boot() {
    waiting_board rpi4 raspios_bookworm --root-size 48M
    head -c 45M /dev/urandom >root/bulk
    work
    shut_down 1
    assert_pi_keeps_to_the_card
    reboot_to_the_card
    assert_contains "$(message_on "$card")" 'too small'
    rm root/bulk
    shut_down 0
    assert_pi_caught_up
}

test_the_owners_edits_on_the_drive_are_kept_and_told() {
    waiting_board rpi4 raspios_bookworm
    mount_partition "$drive" 2 copy
    echo mine >copy/etc/notes
    umount copy
    echo overclock | mcopy -oi "$drive@@$(partition_start "$drive" 1)" - ::config.txt
    work
    expect 0 on_board catch-up -Jy --from "$card"
    assert_json '.catch_up.changed_on_target == ["partition 1: /config.txt", "partition 2: /etc/notes"]'
    without "$drive" shut_down 1
    reboot_to_the_card
    shut_down 0
    assert_pi_caught_up
    umount root
    first_boot_with "$drive" /boot/firmware 0
    local aside
    aside=$(message_on "$drive" | tr '\n' ' ' | grep -oP "Files had been changed.* are in \K\S+")
    assert_equal "$(read_file "$drive" 2 "$aside/etc/notes") $(read_file "$drive" 1 "$aside/config.txt")" 'mine overclock'
}

test_a_poweroff_leaves_a_drive_that_starts_alone_or_a_card_that_waits_again() {
    waiting_board rpi4 raspios_bookworm
    work
    shut_down 0 poweroff
    assert_pi_caught_up
    reboot_to_the_card
    assert_contains "$(message_on "$card" | tr '\n' ' ')" 'power-off forgets'
    assert_equal "$(trial_on "$drive")" behind
    work
    shut_down 0 poweroff
    assert_json '.catch_up.changed_on_target == []'
    assert_pi_caught_up
    umount root
    without "$card" first_boot_with "$drive" /boot/firmware 0
    assert_equal "$(state_on "$drive")" confirmed
}

test_a_power_cut_after_the_catch_up_ends_a_one_shot_trial() {
    waiting_board rpi4 raspios_bookworm
    work
    shut_down 0
    assert_equal "$(armed_tryboot)" 1
    reboot_to_the_card
    assert_equal "$(state_on "$card")" failed
    assert_contains "$(message_on "$card" | tr '\n' ' ')" 'the board did not start from the drive'
    assert_pi_keeps_to_the_card
}

test_rollback_before_the_reboot_calls_it_off() {
    waiting_board rpi4 raspios_bookworm
    expect 0 on_board rollback -y --from "$card"
    wait_until 10 has_no_follower
    work
    shut_down 0
    assert_no_file "$drive" 2 /srv/readings
    assert_pi_keeps_to_the_card
    expect 3 on_board catch-up -y --from "$card"
    assert_said 'gone back to the card'
}

test_switch_says_that_it_calls_the_catch_up_off() {
    waiting_board rpi4 raspios_bookworm
    expect 0 on_board switch -y --from "$card" "$drive"
    assert_said 'The catch-up that is due is called off'
    expect 3 on_board catch-up -y --from "$card"
    assert_said 'starts the drive as it is'
}

test_root_only_mode_redirects_the_card_last() {
    waiting_board odroid-xu4 hardkernel
    assert_json '.switch.mode == "root-only"'
    flush_disks
    assert_card_restored
    work
    shut_down 0
    assert_json '.catch_up.changed_on_target == []'
    assert_names_root "$(loader_root "$card")" "$drive"
    assert_contains "$(read_file "$drive" 2 /etc/fstab)" 'LABEL=boot /media/boot'
    assert_caught_up
    umount root
    first_boot_with "$card" /media/boot 0
    assert_equal "$(state_on "$card") $(state_on "$drive")" 'confirmed confirmed'
}

upgrade_the_cards_kernel() {
    cp -a "root/usr/lib/modules/$DISTRO_KERNEL" root/usr/lib/modules/6.2.0
    DISTRO_KERNEL=6.2.0 sample_kernel root/boot vmlinuz-6.2.0 initrd.img-6.2.0
    sed -i "s/$DISTRO_KERNEL/6.2.0/" "root$BOOT_FILE"
    rm -r "root/usr/lib/modules/$DISTRO_KERNEL" root/boot/*"$DISTRO_KERNEL"
    expect 0 on_board verify --settle
    work
}

# assert_starts_new_kernel DISK: with the drive's root, and the way back to the card.
assert_starts_new_kernel() {
    assert_json '.catch_up.changed_on_target == []'
    assert_caught_up
    assert_names_root "$(loader_root "$1")" "$drive"
    assert_contains "$(read_file "$1" 2 "$BOOT_FILE")" vmlinuz-6.2.0
    has_file "$drive" 2 /usr/lib/modules/6.2.0/modules.dep
    read_file "$1" 2 /boot/initrd.img-6.2.0 | grep -ac bootshift/fallback >/dev/null
}

test_a_kernel_upgrade_meanwhile_in_root_only_mode() {
    ADD_DRIVE=add_nvme_drive waiting_board rockpi4 radxa_os
    upgrade_the_cards_kernel
    shut_down 0
    assert_starts_new_kernel "$card"
}

test_a_drive_that_the_loader_prefers_is_hidden_until_it_is_level() {
    set_up rockpi4 radxa_os add_nvme_drive
    add_spi_flash 'nvme mmc1 mmc0'
    mount_card
    migrate_running
    expect 0 on_board verify "$drive"
    upgrade_the_cards_kernel
    expect 0 on_board catch-up -Jy --from "$card"
    assert_json '.catch_up.changed_on_target == []'
    assert_caught_up
    assert_no_file "$drive" 2 "$BOOT_FILE"
    work
    shut_down 0
    assert_starts_new_kernel "$drive"
    assert_no_file "$drive" 2 "$BOOT_FILE.bootshift-off"
}

test_every_partition_is_caught_up() {
    make_board rpi4
    distro_raspios_bookworm card.img
    make_disk card.img 160M <<<"label-id: 0x$(disk_id card.img)"$'\n4M,34M,c\n38M,70M\n108M,30M\n138M,+'
    echo "PARTUUID=$(partuuid card.img 3) /var ext4 defaults 0 2" >>tree/root/etc/fstab
    mv tree/root/var tree/var
    mkdir tree/root/var
    make_fat card.img 1 tree/boot
    make_ext4 card.img 2 tree/root
    make_ext4 card.img 3 tree/var
    attach_pair
    mount_card
    mount_at "${card}p3" root/var
    migrate_running
    echo logged >root/var/log
    echo raw | dd of="${card}p4" conv=fsync status=none
    work
    umount root/var
    shut_down 0
    assert_caught_up
    assert_equal "$(read_file "$drive" 3 /log)" logged
    assert_equal "$(head -c 3 "${drive}p4")" raw
}

test_a_database_is_warned_of_only_without_a_catch_up() {
    set_up rpi4 raspios_bookworm
    mount_card
    run_from "$card"
    sys_put proc/77/comm postgres
    sys_put proc/77/cgroup 0::/system.slice/postgresql.service
    expect 0 on_board migrate -Jn --no-bench --from "$card" "$drive"
    assert_json 'all(.notes[]; .code != "running-services")'
    expect 0 on_board migrate -Jn --no-bench --no-catch-up --from "$card" "$drive"
    assert_json 'any(.notes[]; .code == "running-services" and (.remedy | contains("--stop postgresql.service")))'
}
