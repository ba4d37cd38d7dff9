# shellcheck shell=bash
# What is refused, and that nothing is written when it is.

test_target_in_use() {
    make_pi_card card.img
    make_disk drive.img 300M <<<$',100M\n,'
    local drive
    drive=$(attach drive.img)
    mkfs.ext4 -q "${drive}p1"
    mkswap -q "${drive}p2"
    mount_at "${drive}p1" mnt -o ro
    refused "mounted on $WORK/mnt" drive.img clone -y card.img "$drive"
    refused "mounted on $WORK/mnt" drive.img clone -y card.img drive.img
    umount mnt
    swapon "${drive}p2"
    defer swapoff "${drive}p2"
    refused "${drive}p2 is active swap" drive.img clone -y card.img "$drive"
    swapoff "${drive}p2"
    refused "loop device $drive" drive.img clone -y card.img drive.img
    local holder
    holder=$(attach "${drive}p1")
    refused "loop device $holder" drive.img clone -y card.img "$drive"
}

test_target_mounted_in_another_namespace() {
    make_pi_card card.img
    truncate -s 300M drive.img
    mkfs.ext4 -q drive.img
    local drive
    drive=$(attach drive.img)
    mkdir mnt
    # shellcheck disable=SC2016 # for the inner shell
    unshare -m sh -c 'mount -o ro "$0" mnt && touch ready && exec sleep 60' "$drive" &
    defer end_process $!
    wait_until 10 test -e ready
    refused 'in use by another program' drive.img clone -y card.img "$drive"
}

test_source_under_another_name() {
    make_pi_card card.img
    ln card.img hard.img
    ln -s card.img soft.img
    local card name
    card=$(attach card.img)
    for name in card.img hard.img soft.img "$card"; do
        refused 'are the same disk' card.img clone -y card.img "$name"
    done
    refused 'are the same disk' card.img clone -y "$card" card.img
    refused 'is a partition' card.img clone -y "${card}p2" new.img
    mount_at "${card}p2" root
    expect 3 bootshift clone -y "$card" root/copy.img
    assert_said 'lies on the source'
    [ ! -e root/copy.img ]
    truncate -s 300M root/copy.img
    expect 3 bootshift clone -y card.img "$(attach root/copy.img)"
    assert_said 'lies on the source'
}

test_target_too_small() {
    make_pi_card card.img
    truncate -s 80M drive.img
    refused 'too small by' drive.img clone -y card.img drive.img
    truncate -s 250M drive.img
    refused 'Without --raw' drive.img clone -y --raw card.img drive.img
    refused 'needs at least' drive.img clone -y --root-size 9M card.img drive.img
}

test_no_terminal_no_yes() {
    make_pi_card card.img
    make_used_image drive.img 256M
    refused --yes drive.img clone card.img drive.img
    expect 3 bootshift clone -J card.img new.img
    assert_json '.schema == 1 and (.ok | not) and (.error.remedy | contains("--yes")) and (.verified | not)'
    expect 0 bootshift clone --dry-run card.img new.img
    assert_said 'used blocks'
    assert_said /cmdline.txt
    [ ! -e new.img ]
}

# answer TEXT COMMAND...: runs bootshift on a terminal, and COMMAND while it waits for the answer.
answer() {
    local reply=$1 arguments=$2
    shift 2
    rm -f screen
    {
        wait_until 30 grep -qs 'y/N' screen
        "$@"
        echo "$reply"
    } | script -qefc "$(printf %q "$BOOTSHIFT") --state-dir state $arguments" screen >/dev/null
}

test_the_question() {
    make_pi_card card.img
    make_used_image drive.img 256M
    local before status=0
    before=$(digest drive.img)
    answer n 'clone card.img drive.img' true || status=$?
    assert_equal "$status $(digest drive.img)" "3 $before"
    answer y 'clone -q card.img drive.img' true
    assert_contains "$(cat screen)" '256.0 MiB'
    assert_pi_copy card.img drive.img
}

swap_images() { mv drive.img first.img && mv other.img drive.img; }

test_disks_swap_during_the_question() {
    make_pi_card card.img
    make_used_image drive.img 256M
    cp drive.img other.img
    local before status=0
    before=$(digest drive.img)
    answer y 'clone card.img drive.img' swap_images || status=$?
    assert_contains "$(cat screen)" 'no longer the disk that was shown'
    assert_equal "$status $(digest drive.img) $(digest first.img)" "3 $before $before"
}

test_sources_that_cannot_be_cloned() {
    truncate -s 64M blank.img
    refused 'no MBR or GPT' blank.img clone -y blank.img new.img
    make_pi_card card.img
    head -c 200M card.img >short.img
    refused 'outside the disk' short.img clone -y short.img new.img
    refused 'No such file' card.img clone -y missing.img new.img
    refused 'No such file' card.img clone -y card.img /dev/no-such-drive
    refused 'No such file' card.img clone -y card.img sdzz
    refused 'neither a disk nor an image' card.img clone -y card.img tree
    [ ! -e new.img ] && [ ! -e sdzz ] && [ ! -e /dev/no-such-drive ]
}

test_luks_needs_its_key() {
    make_pi_card card.img
    truncate -s 20M luks
    cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 luks - <<<secret
    dd if=luks of=card.img bs=512 seek=139264 conv=notrunc status=none
    refused 'partition 2 of card.img is encrypted' card.img clone -y card.img new.img
    assert_said '--key-file'
    echo wrong >key
    refused 'does not open partition 2' card.img clone -y --key-file key card.img new.img
    expect 0 bootshift clone -y --raw --keep-ids --no-grow card.img new.img
    cmp card.img new.img
}

test_usage_errors() {
    expect 2 bootshift clone one
    assert_said 'SOURCE TARGET'
    expect 2 bootshift clone --rwa one two -J
    assert_json '.exit_status == 2 and (.error.message | contains("--rwa"))'
    expect 2 bootshift clone --root-size lots one two
    expect 2 bootshift clone --update --resume one two
    expect 2 bootshift clnoe
    expect 2 bootshift migrate --mode half --from one two
    expect 2 bootshift clone --allow newer one two
    assert_said newer-target
    local name
    for name in $(guards_in_source); do
        expect 0 bootshift boards --allow "$name"
    done
    expect 0 bootshift clone --help
    assert_said --keep-ids
    local status=0
    bootshift boards >/dev/full 2>err || status=$?
    assert_equal "$status" 1 "the status when standard output is full"
}

test_without_root() {
    make_pi_card card.img
    cp "$BOOTSHIFT" bootshift
    chmod 755 .
    expect 3 setpriv --reuid 65534 ./bootshift clone -y card.img new.img
    assert_said sudo
}

test_kernel_without_loop_devices_is_refused() {
    make_pi_card card.img
    make_pi_card drive.img
    cat >without-loop <<EOF
#!/bin/sh
exec unshare -m sh -ec 'mount -t tmpfs none /dev; mknod /dev/null c 1 3; exec "\$@"' sh "$BOOTSHIFT" "\$@"
EOF
    chmod +x without-loop
    BOOTSHIFT=$WORK/without-loop refused "modprobe loop" drive.img clone -y card.img drive.img
}

test_exclude_may_not_break_the_boot() {
    make_pi_card card.img
    make_used_image drive.img 256M
    local pattern
    for pattern in /usr /etc /proc /boot/firmware systemd /sbin; do
        refused 'would not boot' drive.img clone -y --exclude "$pattern" card.img drive.img
    done
    expect 0 bootshift clone -n --exclude '/proc/*' --exclude /home card.img drive.img
}

test_target_that_fstab_mounts() {
    make_disk drive.img 300M <<<','
    mkdir empty
    make_ext4 drive.img 1 empty
    truncate -s 300M whole.img
    mkfs.ext4 -q -L media whole.img
    pi_table card.img
    pi_trees 5e3da3da
    printf '%s\n' "UUID=$(fs_tag drive.img 1 UUID) /mnt/ssd ext4 defaults 0 2" 'LABEL=media /srv ext4 defaults 0 2' >>tree/root/etc/fstab
    pi_format card.img
    refused nofail drive.img migrate -y --board rpi4 --from card.img drive.img
    refused nofail whole.img clone -y card.img whole.img
    sed -i '/mnt.ssd/s/defaults/nofail/' tree/root/etc/fstab
    pi_format card.img
    expect 0 bootshift clone -n card.img drive.img
}

test_drive_that_another_card_starts() {
    make_pi_card other.img
    make_pi_card card.img
    expect 0 bootshift clone -y other.img second.img
    make_board rpi4
    expect 0 on_board migrate -y --no-bench --mode root-only --from card.img drive.img
    refused still-needed drive.img --sysroot "$(sysroot)" migrate -y --no-bench --from second.img drive.img
}
