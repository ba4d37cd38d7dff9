# shellcheck shell=bash
# An owner's slips with keys that need no device-mapper. The others are in tests/boot/more/encryption_mishaps.sh.
. "$ROOT/tests/integration/lib/layouts.sh"

# lock_root IMAGE [OPTION...]: its passphrase is 'open sesame'.
lock_root() {
    truncate -s 20M luks
    printf 'open sesame' | cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 "${@:2}" luks -
    put_bytes "$1" 2 luks
}

plan_with_key() {
    printf %b "$1" >key
    expect 3 bootshift clone -n --encrypt --unlock console --key-file key card.img new.img
}

test_a_key_file_means_what_its_owner_would_type() {
    local content
    make_pi_card card.img
    cp --sparse=always card.img locked.img
    lock_root locked.img
    for content in 'open sesame' 'open sesame\n\n' 'open sesame\r\n' '\xef\xbb\xbfopen sesame\r\n'; do
        plan_with_key "$content"
        assert_said cryptsetup-initramfs
        # It fails later: there is no filesystem inside, and perhaps no device-mapper.
        bootshift verify --key-file key locked.img >out 2>err || true
        assert_lacks "$(cat out err)" 'does not open'
    done
    for content in 'open\nsesame\n' '\xff\xfeo\x00p\x00' 's\xe9same\n' 'open sesame \r\n' '\n' ''; do
        plan_with_key "$content"
        assert_said 'key file'
    done
}

# It was not made from this card, so only its header shows what it is.
test_a_locked_copy_is_not_taken_for_an_empty_one() {
    make_pi_card card.img
    expect 0 bootshift clone -y card.img drive.img
    expect 0 bootshift clone -y drive.img spare.img
    lock_root spare.img --subsystem bootshift-ssh
    cp --sparse=always spare.img before.img
    expect 3 bootshift clone -y card.img spare.img
    assert_said 'spare.img may hold files that card.img lacks'
    expect 3 bootshift backup -y --from card.img spare.img
    assert_said '--allow newer-target'
    cmp spare.img before.img

    lock_root drive.img
    expect 3 bootshift clone -y card.img drive.img
    assert_said 'drive.img may hold files that card.img lacks'

    # Whereas this is a stranger's disk like any other.
    lock_root spare.img
    expect 0 bootshift clone -y card.img spare.img
}

test_a_backup_outlives_a_key_file_that_it_does_not_need() {
    make_pi_card card.img
    echo 'open sesame' >key
    expect 0 bootshift backup -y --from card.img --key-file key spare.img
    rm key
    expect 0 bootshift backup 1
}

test_a_key_file_is_not_copied_beside_what_it_opens() {
    make_pi_card card.img
    mount_partition card.img 2 root
    echo 'open sesame' >root/key
    expect 3 bootshift clone -y --encrypt --unlock console --key-file root/key card.img new.img
    assert_said cryptsetup-initramfs

    make_data_disk data.img
    mount_partition data.img 3 plain
    echo 'open sesame' >plain/key
    ln -s plain/key link
    expect 3 bootshift clone -y --encrypt --unlock console --key-file link data.img new.img
    assert_said 'lies on partition 3, which is copied unencrypted'
}

FAST=(-q --pbkdf pbkdf2 --pbkdf-force-iterations 1000)

# update_with_header FILE STATUS
update_with_header() {
    put_bytes card.img 3 "$1"
    expect "$2" bootshift clone -y --update card.img spare.img
}

test_an_update_keeps_the_only_header_that_opens() {
    local type before slot
    printf old >old
    printf new >new
    for type in luks1 luks2; do
        rm -rf tree card.img spare.img luks
        three_partitions card.img 200M
        pi_format card.img
        truncate -s 20M luks
        cryptsetup luksFormat "${FAST[@]}" --type $type luks old
        put_bytes card.img 3 luks
        expect 0 bootshift clone -y card.img spare.img
        before=$(partition_digest spare.img 3)

        cp luks erased
        cryptsetup luksErase -q erased
        update_with_header erased 3
        assert_said 'has lost all of its passphrases'

        cp luks rotten
        slot=$([ $type = luks1 ] && echo 8 || echo 64)
        dd if=/dev/zero of=rotten seek=$((slot + 100)) count=1 conv=notrunc status=none
        expect 2 cryptsetup open --test-passphrase --key-file old rotten
        update_with_header rotten 3
        assert_said 'is damaged either on card.img or on its copy'
        assert_equal "$(partition_digest spare.img 3)" "$before" "the spare's volume"

        cryptsetup luksChangeKey "${FAST[@]}" --key-file old luks new
        update_with_header luks 0
    done
}

# Under encryption, what mkfs has not written reads as noise. Here a file's mode and one link stand for that.
test_noise_in_an_unused_inode_is_not_taken_for_a_file() {
    local ext unused block offset
    make_pi_card card.img
    expect 0 bootshift clone -y card.img spare.img
    ext="card.img?offset=$(partition_start card.img 2)"
    while :; do
        unused=$(dumpe2fs "$ext" 2>/dev/null | awk '/^Inodes per group/ { all = $4 } /unused inodes$/ { if (!seen++) print all - $(NF - 2) + 1 }')
        read -r block offset < <(debugfs -R "imap <$unused>" "$ext" 2>/dev/null | sed -n 's/.*located at block \(.*\), offset/\1/p')
        ((offset == 0)) || break
        debugfs -w -R 'write /dev/null filler' "$ext"
    done
    { printf '\xa4\x81'; printf '\x55%.0s' {1..22}; printf '\1\0\1\0'; printf '\x55%.0s' {1..100}; } >noise
    put_bytes card.img 2 noise $((block * $(dumpe2fs -h "$ext" 2>/dev/null | sed -n 's/^Block size: *//p') + offset))
    mount_partition card.img 2 root
    expect 0 bootshift clone -y --update card.img spare.img
    umount root
    assert_lacks "$(dumpe2fs -h "$ext" 2>/dev/null)" 'with errors'
}
