# shellcheck shell=bash
# What the kernel, the tools and the files allow is known before the first write, and the advice works.
. "$ROOT/tests/integration/lib/switch.sh"

# From here on, bootshift meets a kernel without CONFIG_FHANDLE.
lose_file_handles() {
    printf '%s\n' '#!/bin/sh' "exec '$BUILD/tests/tools/without_handles' '$BOOTSHIFT' \"\$@\"" >program
    chmod +x program
    BOOTSHIFT=$WORK/program
}

# nest DISK: /deep goes one level past the limit.
nest() {
    mount_partition "$1" 2 root
    mkdir -p "root/deep$(printf '/d%.0s' {1..4096})"
    umount root
    sync "$1"
}

encrypt_secret() {
    printf '%s\n' 'feature encrypt' 'mkdir /secret' 'sif /secret flags 0x80800' | debugfs -wf - "$1" >/dev/null
}

used_pair() {
    make_board rpi4
    make_used_image drive.img 400M
    attach_pair
}

# The advice to do without the catch-up must work.
assert_catch_up_is_refused() {
    refused "$1" "$drive" --sysroot sysroot migrate -y --no-bench --catch-up --from "$card" "$drive"
    assert_said --no-catch-up
    expect 0 on_board migrate -y --no-bench --no-catch-up --from "$card" "$drive"
}

# As orphan_file is to e2fsprogs 1.46.
test_a_feature_that_e2fsprogs_does_not_know() {
    make_pi_card card.img
    debugfs -wR 'feature FEATURE_C29' "card.img?offset=$(partition_start card.img 2)"
    make_used_image drive.img 400M
    refused 'does not know FEATURE_C29' drive.img clone -y card.img drive.img
    refused 'does not know FEATURE_C29' drive.img clone -y --root-size 100M card.img drive.img
    expect 0 bootshift clone -y --raw --keep-ids --no-grow card.img drive.img
    cmp -i 1M -n "$(($(stat -c %s card.img) - 1048576))" card.img drive.img
}

test_a_kernel_without_file_handles_copies_only_blocks() {
    make_pi_card card.img
    make_used_image drive.img 400M
    lose_file_handles
    refused CONFIG_FHANDLE drive.img clone -y --root-size 100M card.img drive.img
    expect 0 bootshift clone -y card.img drive.img
    refused CONFIG_FHANDLE drive.img clone -y --update card.img drive.img
}

test_a_kernel_without_file_handles_has_no_catch_up() {
    make_pi_card card.img
    used_pair
    lose_file_handles
    assert_catch_up_is_refused CONFIG_FHANDLE
}

test_a_tree_that_is_too_deep() {
    make_pi_card card.img
    nest card.img
    used_pair
    refused 'nested deeper' "$drive" clone -y --root-size 150M "$card" "$drive"
    assert_catch_up_is_refused 'nested deeper'
}

test_an_encrypted_directory_with_a_catch_up_to_come() {
    make_pi_card card.img
    encrypt_secret "card.img?offset=$(partition_start card.img 2)"
    used_pair
    refused '/secret is encrypted' "$drive" --sysroot sysroot migrate -y --no-bench --catch-up --from "$card" "$drive"
    expect 0 on_board migrate -n --no-bench --catch-up --exclude /secret --from "$card" "$drive"
}

test_the_way_back_with_the_data_is_checked_too() {
    set_up rpi4 raspios_bookworm
    migrate
    first_boot_with "$drive" /boot/firmware 0
    encrypt_secret "${drive}p2"
    refused '/secret is encrypted' "$card" --sysroot sysroot rollback -y --with-data
    assert_said 'without --with-data'
    debugfs -wR 'rmdir /secret' "${drive}p2"
    (lose_file_handles && refused CONFIG_FHANDLE "$card" --sysroot sysroot rollback -y --with-data)
    expect 0 on_board rollback -y --with-data
}
