# shellcheck shell=bash
# The life after the move: a kernel upgrade, the way back with the data, and the way forward again.
. "$ROOT/tests/boot/lib/lab.sh"

# make_card_with_menu IMAGE [EQUIP]
make_card_with_menu() {
    local next
    next=$(cached "$LAB/recipes/next-kernel")
    system_tree arm64
    OLD=${KERNEL#*vmlinuz-} NEW=$(ls "$next/kernel/usr/lib/modules")
    cp -r "$next/menu/." root
    mkdir -p root/srv
    cp -r "$next/kernel" root/srv/kernel
    printf '%s\n' U_BOOT_TIMEOUT=1 U_BOOT_ALTERNATIVES=default >root/etc/default/u-boot
    "${2:-true}"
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

go_back_with_the_data() {
    start_guest_writer
    expect 0 guest bootshift rollback --with-data --yes
    restart
    assert_mounted / /dev/mmcblk0p1
    await_first_boot
    assert_every_commit
    assert_runs_new_kernel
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

    go_back_with_the_data

    # A switch copies nothing, so the drive still has the commits that it had.
    expect 0 guest bootshift switch /dev/nvme0n1 --yes
    restart
    assert_migrated /dev/nvme0n1p1
    assert_runs_new_kernel
}

# The kept partition is mounted by fstab throughout, and written to until the very end of each shutdown.
start_filming() {
    guest systemd-run -q -p DefaultDependencies=no sh -c 'while :; do date >>/srv/films/log; sync /srv/films/log; sleep 1; done'
}

assert_films_kept() {
    assert_mounted /srv/films /dev/nvme0n1p1
    assert_equal "$(guest sh -c 'sha256sum </srv/films/film')" "$(sha256sum <films/film)" "the kept file"
}

test_beside_a_kept_partition() {
    local entry
    make_card_with_menu card.img
    make_disk nvme.img 1G <<<$'label: gpt\nsize=100M, name=films'
    mkdir films
    head -c 3M /dev/urandom >films/film
    make_ext4 nvme.img 1 films
    entry=$(sfdisk -d nvme.img | grep -E '^label-id|name="films"')
    mount_partition card.img 1 top
    mkdir top/srv/films
    echo "PARTUUID=$(partuuid nvme.img 1) /srv/films ext4 defaults 0 2" >>top/etc/fstab
    umount top

    power_on rock_pi_4 card=card.img nvme=nvme.img
    assert_films_kept
    start_filming
    migrate_while_writing /dev/nvme0n1 root-only --beside --root-size 700M --no-bench
    assert_json '[.plan.kept[].number] == [1] and .plan.erased == []'
    restart
    assert_migrated /dev/nvme0n1p2
    assert_films_kept

    upgrade_kernel
    start_guest_writer
    restart
    assert_migrated /dev/nvme0n1p2
    assert_runs_new_kernel

    start_filming
    go_back_with_the_data

    expect 0 guest bootshift wipe /dev/nvme0n1 --yes
    assert_films_kept
    power_off
    assert_clean nvme.img 1
    assert_equal "$(sfdisk -d nvme.img | grep -E '^label-id|name="films"')" "$entry" "the kept partition's entry"
}

# Neither initramfs has the module: the card's is not made again, and the next is made by Debian's hooks.
add_btrfs_to_both_kernels() {
    local modules=root/srv/kernel/usr/lib/modules/$NEW
    add_btrfs arm64
    cp -r "$BTRFS_LAYER/modules/$OLD/." "$modules"
    LC_ALL=C find "$modules" -name '*.ko' -exec sed -i "s/${OLD//./\\.}/$NEW/g" {} +
    depmod -b root/srv/kernel/usr "$NEW"
    mkdir -p root/home/owner
}

assert_runs_from_btrfs() {
    assert_mounted / '/dev/nvme0n1p1[/@]'
    assert_mounted /home '/dev/nvme0n1p1[/@home]'
    await_first_boot
    assert_every_commit
    expect 0 guest bootshift verify --json
    assert_json '.migration.state == "confirmed"'
}

test_a_root_converted_to_btrfs() {
    make_card_with_menu card.img add_btrfs_to_both_kernels
    truncate -s 2G nvme.img
    power_on rock_pi_4 card=card.img nvme=nvme.img
    migrate_while_writing /dev/nvme0n1 root-only --fs btrfs --no-bench
    guest sh -c 'echo late >/home/owner/diary'
    restart
    assert_runs_from_btrfs
    assert_equal "$(guest cat /home/owner/diary)" late

    upgrade_kernel
    start_guest_writer
    restart
    assert_runs_from_btrfs
    assert_runs_new_kernel

    guest sh -c 'echo later >/home/owner/diary'
    go_back_with_the_data
    assert_equal "$(guest cat /home/owner/diary)" later
    power_off
    assert_clean nvme.img 1
    assert_clean card.img 1
}

test_a_btrfs_root_gets_a_spare_in_ext4() {
    make_card_with_menu card.img add_btrfs_to_both_kernels
    truncate -s 2G nvme.img spare.img
    power_on rock_pi_4 card=card.img nvme=nvme.img uas=spare.img
    migrate_while_writing /dev/nvme0n1 root-only --fs btrfs --no-bench
    restart
    assert_runs_from_btrfs
    expect 0 guest bootshift backup /dev/sda --fs ext4 --yes
    guest sh -c 'echo nightly >/home/owner/diary'
    expect 0 guest bootshift backup /dev/sda --yes
    power_off

    power_on rock_pi_4 card=spare.img
    assert_equal "$(guest findmnt -no SOURCE,FSTYPE -T /home | xargs)" '/dev/mmcblk0p1 ext4'
    assert_equal "$(guest cat /home/owner/diary)" nightly
    upgrade_kernel
    restart
    assert_runs_new_kernel
}
