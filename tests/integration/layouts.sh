# shellcheck shell=bash disable=SC2317 # make_distro calls tweak_tree
# Copies that are laid out otherwise than their source: --skip, --grow, --data and --fs.
. "$ROOT/tests/integration/lib/layouts.sh"

test_a_card_is_the_spare_of_a_drive_full_of_films() {
    make_data_disk drive.img 400M 150
    local drive spare
    drive=$(attach drive.img) spare=$(blank spare 180M)
    refused 'partition 3 takes' "$spare" clone -y "$drive" "$spare"
    assert_said '--skip 3'
    assert_lacks "$(cat err)" --exclude
    refused 'would not boot without partition 2' "$spare" clone -y --skip 2 "$drive" "$spare"
    refused 'no such partition' "$spare" clone -y --skip 4 "$drive" "$spare"

    expect 0 bootshift clone -Jy --skip 3 "$drive" "$spare"
    assert_json '.plan.skipped == [3]'
    assert_pi_copy "$drive" "$spare"
    assert_equal "$(partx -go NR "$spare" | xargs)" '1 2'
    assert_contains "$(fstab_of "$spare")" 'PARTUUID=5e3da3da-03 /srv ext4 defaults,nofail'
    expect 0 bootshift verify "$spare"

    in_system_of "$drive" tee home/pi/diary srv/new <<<today
    expect 0 bootshift clone -Jy --update "$drive" "$spare"
    assert_json '.plan.skipped == [3]'
    assert_equal "$(read_file "$spare" 2 /home/pi/diary)" today
    assert_contains "$(fstab_of "$spare")" '/srv ext4 defaults,nofail'
    expect 0 bootshift diff --from "$drive" "$spare"

    # The way back leaves the films alone.
    in_system_of "$spare" tee home/pi/diary <<<tomorrow
    expect 0 bootshift clone -y --update "$spare" "$drive"
    assert_equal "$(read_file "$drive" 2 /home/pi/diary) $(read_file "$drive" 3 /new)" 'tomorrow today'
    assert_contains "$(fstab_of "$drive")" 'PARTUUID=5e3da3da-03 /srv'
}

test_the_new_space_goes_where_it_can_be_used() {
    make_data_disk card.img
    truncate -s 600M default.img chosen.img readonly.img
    expect 0 bootshift clone -y card.img default.img
    (($(partition_size default.img 2) > 400 << 20)) || fail "the root has not grown"
    expect 0 bootshift clone -y --grow 3 card.img chosen.img
    assert_equal "$(partition_size chosen.img 2)" "$(partition_size card.img 2)"
    assert_fills_partition chosen.img 3
    (($(partition_size chosen.img 3) > 400 << 20)) || fail "the data has not grown"

    tweak_tree() { sed -i 's/defaults,noatime/ro,noatime/' tree/root/etc/fstab; }
    make_data_disk card.img
    expect 0 bootshift clone -y card.img readonly.img
    assert_equal "$(partition_size readonly.img 2) $(partition_size readonly.img 3)" "$(partition_size chosen.img 2) $(partition_size chosen.img 3)"
}

test_a_directory_gets_a_partition_and_updates_go_both_ways() {
    pi_table card.img
    pi_trees 5e3da3da
    add_awkward_files tree/root/srv
    chown 1234:4321 tree/root/srv
    chmod 2750 tree/root/srv
    pi_format card.img
    local card drive spare
    card=$(attach card.img) drive=$(blank drive 700M)
    refused 'needs /usr/lib before' "$drive" clone -y --data /usr/lib "$card" "$drive"
    refused 'is a file or a link' "$drive" clone -y --data /home/pi/photos.bin "$card" "$drive"
    expect 2 bootshift clone -y --data srv "$card" "$drive"
    expect 2 bootshift clone -y --data /srv --data /home "$card" "$drive"

    expect 0 bootshift clone -Jy --data /srv/ --root-size 200M "$card" "$drive"
    assert_json 'any(.plan.mounts[]; .directory == "/srv" and .partition == 3)'
    assert_pi_copy "$card" "$drive"
    assert_clean "$drive" 3
    assert_fills_partition "$drive" 3
    assert_equal "$(read_file "$drive" 3 /awkward/one)" linked
    assert_no_file "$drive" 2 /srv/awkward
    assert_same_system "$card" "$drive"

    in_system_of "$card" sh -c 'echo new >srv/new; mv home/pi/photos.bin srv; mv srv/awkward/setuid home'
    expect 0 bootshift clone -y --update "$card" "$drive"
    assert_same_system "$card" "$drive"

    in_system_of "$drive" sh -c 'echo only >srv/only; rm srv/new'
    refused '/only on partition 3' "$drive" clone -y --update "$card" "$drive"
    # What was written while the partition was not mounted is not left behind.
    mount_at "${drive}p2" bare
    mkdir bare/srv/empty && echo hidden >bare/srv/.beneath
    umount bare
    refused /srv/.beneath "$card" clone -y --update "$drive" "$card"
    uncover_as_advised "$drive"
    expect 0 bootshift clone -y --update "$drive" "$card"
    assert_equal "$(read_file "$card" 2 /srv.found/.beneath)" hidden
    assert_same_system "$drive" "$card"
    assert_lacks "$(fstab_of "$card")" /srv
    make_board rpi4 # which does not see other tests' cards of this ID
    expect 0 on_board verify "$card"

    truncate -s 900M larger.img
    expect 0 bootshift clone -nJ "$drive" larger.img
    assert_json '[.plan.partitions[1, 2].size / 1048576] == [200, 632]'

    # A spare without that partition has only its mount point, which replaces nothing. Its root has to shrink.
    spare=$(blank spare 180M)
    expect 0 bootshift clone -y --skip 3 "$drive" "$spare"
    assert_clean "$spare" 2
    has_file "$spare" 2 /srv
    expect 0 bootshift clone -y --update "$spare" "$drive"
    assert_equal "$(read_file "$drive" 3 /only) $(fstab_of "$drive" | grep -c /srv)" 'only 1'
    in_system_of "$spare" sed -i /srv/d etc/fstab
    refused 'on partition 3' "$drive" clone -y --update "$spare" "$drive"
}

test_a_root_goes_to_btrfs_and_back() {
    pi_table card.img
    pi_trees 5e3da3da
    add_awkward_files tree/root/home/pi
    sed -i 's/defaults,noatime/noatime,errors=remount-ro,commit=600/' tree/root/etc/fstab
    pi_format card.img
    local card drive again
    card=$(attach card.img) drive=$(blank drive 700M) again=$(blank again 400M)
    refused 'Install btrfs-progs' "$drive" clone -y --fs btrfs "$card" "$drive"
    in_system_of "$card" touch usr/sbin/{mkfs.btrfs,btrfs,btrfstune,mke2fs,e2fsck}
    refused btrfs "$drive" clone -y --fs btrfs "$card" "$drive"
    assert_said kernel
    in_system_of "$card" tee -a usr/lib/modules/6.6.31+rpt-rpi-v8/modules.builtin <<<kernel/fs/btrfs/btrfs.ko

    expect 0 bootshift clone -y --fs btrfs "$card" "$drive"
    assert_clean "$drive" 2
    assert_contains "$(read_file "$drive" 1 /cmdline.txt)" ' rootfstype=btrfs '
    assert_contains "$(read_file "$drive" 1 /cmdline.txt)" ' rootflags=subvol=@'
    assert_contains "$(fstab_of "$drive")" 'btrfs noatime,subvol=@ 0 0'
    assert_equal "$(in_system_of "$drive" findmnt -no FSROOT home)" /@home
    assert_same_system "$card" "$drive"
    expect 0 bootshift verify "$drive"

    in_system_of "$card" sh -c 'echo one | tee home/pi/new etc/new'
    expect 0 bootshift clone -y --update "$card" "$drive"
    assert_same_system "$card" "$drive"

    in_system_of "$drive" sh -c 'echo two | tee home/pi/new etc/new'
    expect 0 bootshift clone -y --update "$drive" "$card"
    assert_same_system "$drive" "$card"
    assert_contains "$(fstab_of "$card")" 'ext4 noatime,errors=remount-ro,commit=600 0 1'
    assert_lacks "$(fstab_of "$card") $(read_file "$card" 1 /cmdline.txt)" subvol

    in_system_of "$drive" sh -c 'umount home; echo hidden >home/beneath'
    refused /home/beneath "$again" clone -y --fs ext4 "$drive" "$again"
    expect 0 bootshift clone -y --fs ext4 --exclude /home/beneath "$drive" "$again"
    assert_pi_copy "$drive" "$again"
    assert_same_system "$drive" "$again"
    assert_lacks "$(fstab_of "$again") $(read_file "$again" 1 /cmdline.txt)" btrfs
    expect 0 bootshift verify "$again"
}

test_mounts_that_are_added_later_keep_their_own_files() {
    pi_table card.img
    pi_trees 5e3da3da
    equip_for_btrfs
    pi_format card.img
    local card drive
    card=$(attach card.img) drive=$(blank drive 700M)
    expect 0 bootshift clone -y --fs btrfs --data /srv --root-size 300M "$card" "$drive"
    in_system_of "$drive" sh -c "btrfs -q subvolume create srv/@pics && echo one >srv/@pics/one && mkdir pics &&
        echo 'PARTUUID=$(partuuid "$drive" 3) /pics btrfs subvol=@pics 0 0' >>etc/fstab"
    expect 0 bootshift clone -y --update "$drive" "$card"
    assert_equal "$(in_system_of "$card" find pics srv -type f)" pics/one

    in_system_of "$card" sh -c 'echo two >pics/two; echo nas:/home /home nfs defaults 0 0 >>etc/fstab'
    expect 0 bootshift clone -y --update "$card" "$drive"
    assert_equal "$(in_system_of "$drive" cat pics/one pics/two | xargs)" 'one two'
    assert_equal "$(fstab_of "$drive" | grep ' /home ')" 'nas:/home /home nfs defaults 0 0'
}

test_a_swap_file_leaves_the_subvolume_that_is_snapshotted() {
    pi_table card.img
    pi_trees 5e3da3da
    equip_for_btrfs
    echo '/swapfile none swap sw 0 0' >>tree/root/etc/fstab
    pi_format card.img
    local card drive
    card=$(attach card.img) drive=$(blank drive 700M)
    in_system_of "$card" sh -c 'head -c 8M /dev/zero >swapfile; chmod 600 swapfile; mkswap -q swapfile'
    expect 0 bootshift clone -y --fs btrfs "$card" "$drive"
    expect 0 bootshift clone -y --update "$card" "$drive"
    assert_contains "$(fstab_of "$drive")" '/swap/swapfile none swap'
    assert_equal "$(in_system_of "$drive" findmnt -no FSROOT swap)" /@swap
    in_system_of "$drive" btrfs inspect-internal map-swapfile swap/swapfile
    in_system_of "$drive" test ! -e swapfile
    expect 0 bootshift clone -y --update "$drive" "$card"
    assert_equal "$(in_system_of "$card" blkid -po value -s TYPE ".$(fstab_of "$card" | awk '$3 == "swap" { print $1 }')")" swap
}

test_a_loader_that_reads_the_root_bars_another_filesystem() {
    tweak_tree() { equip_for_btrfs; }
    make_distro armbian card.img
    truncate -s 600M drive.img
    refused '--mode root-only' drive.img clone -y --fs btrfs card.img drive.img
    assert_lacks "$(cat err)" --keep-ids
}

test_a_driver_that_was_added_to_the_initramfs_counts() {
    tweak_tree() {
        local modules=tree/root/usr/lib/modules/$DISTRO_KERNEL
        touch tree/root/usr/sbin/mkfs.btrfs
        echo kernel/btrfs.ko: >>"$modules/modules.dep"
        echo code >"$modules/kernel/btrfs.ko"
    }
    make_distro raspios_bookworm card.img
    truncate -s 200M drive.img
    expect 0 bootshift clone -Jy --fs btrfs card.img drive.img
    assert_json '.verdict == "should-boot" and any(.plan.edits[]; .change == "add btrfs")'
}

test_what_is_mounted_from_the_new_partition_does_not_stop_the_boot() {
    tweak_tree() { printf '%s\n' '/srv/www /var/www none bind 0 0' 'nas:/films /srv/films nfs ro 0 0' >>tree/root/etc/fstab; }
    make_distro raspios_bookworm card.img
    truncate -s 200M drive.img
    expect 0 bootshift clone -y --data /srv card.img drive.img
    assert_contains "$(read_file drive.img 2 /etc/fstab)" $'bind,nofail,x-systemd.before=local-fs.target 0 0\nnas:/films /srv/films nfs ro 0 0'
}

test_a_partition_that_cannot_be_looked_into_does_not_bar_the_rest() {
    three_partitions card.img 200M
    truncate -s 40M vault
    cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 vault - <<<secret
    echo 'vault PARTUUID=5e3da3da-03 none luks' >tree/root/etc/crypttab
    echo '/dev/mapper/vault /srv ext4 defaults 0 2' >>tree/root/etc/fstab
    pi_format card.img
    put_bytes card.img 3 vault
    truncate -s 300M whole.img without.img
    expect 0 bootshift clone -y card.img whole.img
    assert_pi_copy card.img whole.img
    assert_contains "$(read_file whole.img 2 /etc/crypttab)" "PARTUUID=$(partuuid whole.img 3) "
    head -c 1M /dev/urandom >written
    put_bytes card.img 3 written $((20 << 20))
    expect 0 bootshift clone -y --update card.img whole.img
    cmp -n $((20 << 20)) card.img whole.img $(($(partition_start card.img 3) + (16 << 20))) $(($(partition_start whole.img 3) + (16 << 20)))

    cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 vault - <<<other
    put_bytes card.img 3 vault
    refused 'formatted anew' whole.img clone -y --update card.img whole.img
    put_bytes card.img 3 written
    refused 'has lost its crypto_LUKS' whole.img clone -y --update card.img whole.img
    put_bytes card.img 3 vault

    expect 0 bootshift clone -y --skip 3 card.img without.img
    assert_contains "$(read_file without.img 2 /etc/crypttab)" luks,nofail
    assert_contains "$(read_file without.img 2 /etc/fstab)" '/srv ext4 defaults,nofail'
}
