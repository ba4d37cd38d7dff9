# shellcheck shell=bash
# Others mount and unmount while bootshift works.
. "$ROOT/tests/integration/lib/switch.sh"

# before_each PROGRAM SCRIPT [STAND_IN]: whenever bootshift runs that program, the script runs first, among the test's mounts.
before_each() {
    local real
    real=${3:-$(command -v "$1")}
    mkdir -p hooks
    printf '%s\n' "cd '$WORK'" "$2" >"hooks/$1.sh"
    printf '%s\n' '#!/bin/sh' "nsenter -t $$ -m bash '$WORK/hooks/$1.sh' \"\$@\" </dev/null >>'$WORK/hooks.log' 2>&1" \
        "exec $real \"\$@\"" >"hooks/$1"
    chmod +x "hooks/$1"
    [[ $PATH == "$WORK/hooks:"* ]] || PATH=$WORK/hooks:$PATH
}

# try_mount DEVICE: a line of script that notes in `attempts` whether a desktop could mount it.
try_mount() {
    mkdir -p desktop
    echo "if mount $1 desktop; then umount desktop; echo mounted; else echo refused; fi >>attempts"
}

attempts() { sort -u attempts | paste -sd,; }

test_a_mount_inside_the_source_changes_nothing() {
    share_mounts
    make_pi_card card.img
    mount_partition card.img 2 root
    defer umount "$WORK/root/home/pi"
    before_each systemctl "[ \$1 != stop ] || mount -t tmpfs late root/home/pi" true
    expect 0 bootshift clone -y --stop any --root-size 150M card.img drive.img
    mountpoint -q root/home/pi
    read_file drive.img 2 /home/pi/photos.bin | cmp - tree/root/home/pi/photos.bin
}

test_containers_come_and_go_during_the_first_boot() {
    share_mounts
    set_up rpi4 raspios_bookworm
    migrate
    mount_at "${drive}p2" root
    mkdir root/container
    (while [ ! -e enough ]; do
        mount -t tmpfs container root/container
        sleep 0.05
        umount root/container
    done) &
    defer wait $!
    defer touch "$WORK/enough"
    first_boot_with "$drive" /boot/firmware 0
    for _ in 1 2 3; do
        expect 0 on_board verify
    done
}

test_the_drive_cannot_be_mounted_during_a_catch_up() {
    set_up rpi4 raspios_bookworm
    mount_at "${card}p2" root
    defer file_sync stop "$card"
    expect 0 on_board migrate -y --no-bench --catch-up --from "$card" "$drive"
    echo late >root/late
    echo late | mcopy -i "$card@@$(partition_start "$card" 1)" - ::late
    sync "$card"
    before_each mcopy "[[ \$* != *t:* ]] || { $(try_mount "${drive}p2"); }"
    expect 0 on_board catch-up -y --from "$card"
    assert_equal "$(attempts)" refused
    assert_clean "$drive" 2
    mount_at "${drive}p2" desktop
    cmp {root,desktop}/late
}

# The device is somebody's loop device, and bootshift is given the image beneath.
test_only_the_unmounted_partitions_of_a_source_are_claimed() {
    make_disk card.img 300M <<<$'label-id: 0x5e3da3da\n8192,64M,c\n139264,150M,83\n446464,,83'
    pi_trees 5e3da3da
    pi_format card.img
    make_ext4 card.img 3 tree/boot
    card=$(attach card.img)
    mount_at "${card}p3" data
    before_each mke2fs "$(try_mount "${card}p2"); $(try_mount "${card}p3")"
    expect 0 bootshift clone -y --root-size 100M card.img drive.img
    assert_equal "$(paste -sd, attempts)" refused,mounted
    mount_at "${card}p2" root
}

test_two_may_read_one_card() {
    make_pi_card card.img
    card=$(attach card.img)
    before_each mke2fs "[ -e second ] || { touch second; '$BOOTSHIFT' --state-dir state clone -y $card second.img; echo \$? >second; }"
    expect 0 bootshift clone -y --root-size 100M "$card" first.img
    assert_equal "$(cat second)" 0 "the second one's status: $(cat hooks.log)"
}

# The test's mounts are not shared, as on a system without systemd.
test_what_others_unmount_is_let_go() {
    make_pi_card card.img
    mke2fs -qF stick.img 8M >/dev/null
    mount_at stick.img stick -o loop
    before_each tune2fs "umount stick || exit; timeout 10 sh -c 'while losetup -j stick.img | grep -q .; do sleep 0.02; done'; echo \$? >waited"
    expect 0 bootshift clone -y card.img drive.img
    assert_equal "$(cat waited)" 0 "the wait for the stick to be free"
}

test_the_source_is_unmounted_midway() {
    share_mounts
    make_pi_card card.img
    card=$(attach card.img)
    mount_at "${card}p2" root
    echo last >root/last
    before_each mke2fs 'umount root'
    expect 0 bootshift clone -y --root-size 100M "$card" drive.img
    assert_equal "$(read_file drive.img 2 /last)" last
    mount_at "${card}p2" root
    # While the plan is made, bootshift has a mount of its own, in which the filesystem lives on.
    echo later >root/last
    before_each mtype "! grep -q '/private/.* ${card}p2 ' /proc/\$PPID/mountinfo || umount root"
    expect 0 bootshift clone -y "$card" second.img
    assert_equal "$(findmnt -n "$WORK/root" | wc -l) $(read_file second.img 2 /last)" '0 later'
}

# Whoever lists loop devices opens each one, and the kernel detaches a device only when the last one closes it.
test_loop_devices_are_gone_at_the_exit() {
    make_pi_card card.img
    before_each e2fsck "[ \$1 != -fn ] || [ ! -e renamed ] || { sleep 2 <\$2 & touch held; }"
    before_each tune2fs 'touch renamed'
    expect 0 bootshift clone -y card.img drive.img
    [ -e held ]
    mount_partition drive.img 2 copy
    touch copy/writable
}
