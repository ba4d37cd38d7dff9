# shellcheck shell=bash
# The life after the move: a kernel upgrade, the way back with the data, and the way forward again.
. "$ROOT/tests/boot/lib/lab.sh"

make_card_with_menu() {
    local next
    next=$(cached "$LAB/recipes/next-kernel")
    system_tree arm64
    OLD=${KERNEL#*vmlinuz-} NEW=$(ls "$next/kernel/usr/lib/modules")
    cp -r "$next/menu/." root
    mkdir -p root/srv
    cp -r "$next/kernel" root/srv/kernel
    printf '%s\n' U_BOOT_TIMEOUT=1 U_BOOT_ALTERNATIVES=default >root/etc/default/u-boot
    radxa_card "$1"
}

# What the maintainer scripts of Debian's kernel packages do.
upgrade_kernel() {
    guest sh -c "mv /srv/kernel/boot/* /boot && mv /srv/kernel/usr/lib/modules/$NEW /usr/lib/modules"
    expect 0 guest run-parts --exit-on-error --arg="$NEW" --arg="/boot/vmlinuz-$NEW" /etc/kernel/postinst.d
    guest bash -c "rm -r /boot/{vmlinuz,config,System.map}-$OLD /usr/lib/modules/$OLD"
    expect 0 guest run-parts --exit-on-error --arg="$OLD" --arg="/boot/vmlinuz-$OLD" /etc/kernel/postrm.d
}

assert_runs_new_kernel() {
    assert_equal "$(guest sh -c 'uname -r && ls /usr/lib/modules && modprobe vfat' | xargs)" "$NEW $NEW" "kernel and modules"
}

test_kernel_upgrade_rollback_with_data_and_switch() {
    make_card_with_menu card.img
    truncate -s 1G nvme.img
    power_on rock_pi_4 card=card.img nvme=nvme.img
    migrate_while_writing /dev/nvme0n1 full --no-bench
    restart
    assert_migrated /dev/nvme0n1p1

    upgrade_kernel
    start_guest_writer
    restart
    assert_migrated /dev/nvme0n1p1
    assert_runs_new_kernel

    start_guest_writer
    expect 0 guest bootshift rollback --with-data --yes
    restart
    assert_mounted / /dev/mmcblk0p1
    await_first_boot
    assert_every_commit
    assert_runs_new_kernel

    # A switch copies nothing, so the drive still has the commits that it had.
    expect 0 guest bootshift switch /dev/nvme0n1 --yes
    restart
    assert_migrated /dev/nvme0n1p1
    assert_runs_new_kernel
}
