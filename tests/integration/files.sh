# shellcheck shell=bash
# What a copy file by file keeps, what it refuses, and what becomes of a spare whose update goes wrong.

# edit_card COMMAND...: with the card's root mounted on root/.
edit_card() {
    mount_partition card.img 2 root
    "$@"
    umount root
}

# card_with MKE2FS_OPTION...
card_with() {
    pi_table card.img
    pi_trees 5e3da3da
    make_fat card.img 1 tree/boot
    make_ext4 card.img 2 tree/root "$@"
}

test_swapped_directories_with_equal_sizes_and_times() {
    make_pi_card card.img
    mount_partition card.img 2 root
    mkdir root/app root/app.new
    echo old >root/app/code
    echo new >root/app.new/code
    touch -r root/app/code root/app.new/code
    umount root
    local how
    for how in --no-grow --root-size=100M; do
        rm -f drive.img
        expect 0 bootshift clone -y "$how" card.img drive.img
        edit_card sh -c 'cd root && mv app was && mv app.new app && mv was app.new'
        expect 0 bootshift clone -y --update card.img drive.img
        assert_same_files card.img drive.img 2
    done
}

test_a_clone_without_a_manifest_is_updated() {
    make_pi_card card.img
    edit_card add_awkward_files root
    expect 0 bootshift clone -y --root-size 100M card.img drive.img
    # As the first release left it: the stamp, and nothing else.
    mount_partition drive.img 2 copy
    rm -r copy/.bootshift-copy
    setfattr -x trusted.bootshift.origin copy
    setfattr -n trusted.bootshift.cloned -v "1 $(date +%s%N) 0" copy
    umount copy
    edit_card sh -c 'cd root/home/pi && cp -p photos.bin old && echo x | dd of=photos.bin conv=notrunc && touch -r old photos.bin && rm old'
    expect 0 bootshift clone -yJ --update card.img drive.img
    assert_json '.bytes_written < 1e6'
    assert_pi_copy card.img drive.img
    assert_same_files card.img drive.img 2
}

dig_deep() {
    local name
    name=$(printf %0200d 0)
    cd "$1" || return
    for _ in {1..25}; do
        mkdir -p "$name"
        cd "$name" || return
    done
    "${@:2}"
}

test_oddities_are_kept_and_holes_not_read() {
    make_pi_card card.img
    mount_partition card.img 2 root
    setfattr -n 'user.rsync.%stat' -v '100644 0,0 1:1' root/etc/os-release
    chattr +dA root/etc/os-release
    echo end | dd of=root/holey bs=1G seek=4 status=none
    fallocate -l 40M root/reserved
    (dig_deep root touch bottom)
    umount root
    expect 0 bootshift clone -yJ --root-size 150M card.img drive.img
    assert_json '.bytes_read < 20e6'
    mount_partition drive.img 2 copy ro
    assert_equal "$(getfattr --only-values -n 'user.rsync.%stat' copy/etc/os-release)" '100644 0,0 1:1'
    assert_contains "$(lsattr -l copy/etc/os-release)" 'No_Dump, No_Atime'
    assert_equal "$(tail -c 4 copy/holey) $(du -k copy/holey copy/reserved | cut -f1 | paste -sd,)" 'end 4,40960'
    (dig_deep copy test -f bottom)
}

test_excludes_mean_what_they_do_to_rsync() {
    make_pi_card card.img
    mount_partition card.img 2 root
    mkdir -p root/x/{a,b,c,d,e}/{cache,deep/er,log}
    touch root/x/{a,b,c,d,e}/{cache/f,deep/er/{f.tmp,g1,gx},log/f,file,'star*','back\slash'}
    local patterns=('/x/a/cache' 'b/log/' 'b/file/' '*.tmp' '/x/c/**/g[0-9]' 'd/deep/***' '/x/e/*/f' 'star\*' 'back\slash'
        '**/a/f?le' '/cache' 'e/**x' 'a/deep/er/g[![:digit:]]')
    rsync -a "${patterns[@]/#/--exclude=}" root/x .
    umount root
    expect 0 bootshift clone -y "${patterns[@]/#/--exclude=}" card.img drive.img
    mount_partition drive.img 2 copy ro
    assert_equal "$(cd copy && find x | sort)" "$(find x | sort)"
}

test_an_encrypted_directory_is_refused_by_name() {
    card_with -O encrypt
    debugfs -wR 'sif /home/pi flags 0x80800' "card.img?offset=$(partition_start card.img 2)"
    truncate -s 200M drive.img
    refused '/home/pi is encrypted' drive.img clone -y card.img drive.img
}

test_a_feature_that_bars_writing_is_refused() {
    make_pi_card card.img
    debugfs -wR 'feature read-only' "card.img?offset=$(partition_start card.img 2)"
    truncate -s 256M drive.img
    refused 'cannot mount it for writing' drive.img clone -y card.img drive.img
}

test_a_trial_mount_decides_on_rare_features() {
    local feature
    # Whether a kernel can write to these depends on how it was built.
    for feature in bigalloc quota; do
        rm -f card.img drive.img probe.img
        card_with -O "$feature"
        truncate -s 256M drive.img probe.img
        mkfs.ext4 -q -O "$feature" probe.img
        mkdir -p probe
        if mount -o loop probe.img probe 2>/dev/null; then
            umount probe
            expect 0 bootshift clone -y card.img drive.img
        else
            refused 'cannot mount it for writing' drive.img clone -y card.img drive.img
        fi
    done
}

test_inodes_past_a_wrong_count_are_not_lost() {
    make_pi_card card.img
    mkdir many
    touch many/{1..300}
    edit_card cp -r many root
    debugfs -wf - "card.img?offset=$(partition_start card.img 2)" <<<"set_bg 0 itable_unused $(($(ext_field card.img 2 'Inodes per group') - 100))
set_bg 0 checksum calc"
    expect 0 bootshift clone -y card.img drive.img
    mount_partition drive.img 2 copy ro
    diff -r many copy/many
}

test_deleted_open_files_are_no_damage() {
    local features
    for features in orphan_file,^metadata_csum_seed ^has_journal; do
        rm -f card.img drive.img
        card_with -O "$features"
        mount_partition card.img 2 root
        exec 7>root/orphan
        head -c 1M /dev/urandom >&7
        rm root/orphan
        expect 0 bootshift clone -yJ card.img drive.img
        exec 7>&-
        umount root
        assert_json 'all(.notes[]; .code != "source-damaged")'
        assert_pi_copy card.img drive.img
        assert_equal "$(ext_field drive.img 2 'Filesystem features')" "$(ext_field card.img 2 'Filesystem features')"
    done
}

test_an_overlay_in_memory_is_named() {
    make_pi_card card.img
    mount_partition card.img 2 root
    mount_at none memory -t tmpfs
    mkdir memory/{upper,work} root/var/lib/app
    mount_at none root/var/lib/app -t overlay -o "lowerdir=$WORK/root/var/lib/app,upperdir=$WORK/memory/upper,workdir=$WORK/memory/work"
    expect 0 bootshift clone -n card.img drive.img
    assert_said '/var/lib/app is in memory'
}

test_a_bad_sector_leaves_yesterdays_spare() {
    make_pi_card card.img
    expect 0 bootshift clone -y card.img drive.img
    cp card.img yesterday.img
    head -c 1M /dev/urandom >é.jpg
    edit_card sh -c 'cp é.jpg root/home/pi && echo today >root/etc/os-release'
    local start card
    start=$(partition_start card.img 2)
    sim_start card=card.img
    card=$(sim_attach card)
    sim bad card $((start + $(debugfs -R 'bmap /home/pi/é.jpg 100' "card.img?offset=$start") * 4096)) 512
    expect 1 bootshift clone -y --update "$card" drive.img
    assert_said /home/pi/é.jpg
    assert_said 'still holds its earlier copy'
    assert_pi_copy card.img drive.img
    assert_same_files yesterday.img drive.img 2

    expect 4 bootshift clone -yJ --update --rescue "$card" drive.img
    assert_json '.damaged_files == ["partition 2: /home/pi/é.jpg"]'
    assert_same_files card.img drive.img 2 --exclude é.jpg
    sim heal
    expect 0 bootshift clone -y --update "$card" drive.img
    assert_same_files card.img drive.img 2
}

test_an_update_that_does_not_fit_is_refused() {
    make_pi_card card.img
    expect 0 bootshift clone -y --root-size 64M card.img drive.img
    edit_card sh -c 'head -c 54M /dev/urandom >root/bulk'
    refused 'too small' drive.img clone -y --update card.img drive.img
    edit_card sh -c 'rm root/bulk && mkdir root/many && cd root/many && seq 5000 | xargs touch'
    refused 'inodes too few' drive.img clone -y --update card.img drive.img
}

test_update_in_place_that_is_cut_short() {
    make_pi_card card.img
    head -c 59M /dev/zero | mcopy -i card.img@@4M - ::/filler
    edit_card sh -c 'head -c 36M /dev/urandom >root/one'
    expect 0 bootshift clone -y --root-size 75M card.img drive.img
    edit_card sh -c 'head -c 36M /dev/urandom >root/two && rm root/one'
    sim_start drive=drive.img
    local drive
    drive=$(sim_attach drive)
    refused '--allow in-place' drive.img clone -y --update card.img "$drive"
    sim heal
    sim after-lines 3 gone drive
    bootshift clone -y --update --allow in-place card.img "$drive" >out 2>sim/log && fail "the drive was pulled, yet the update succeeded"
    sim heal
    assert_contains "$(cat out sim.log)" 'is made in place'
    expect 4 bootshift verify "$drive"
    assert_said "bootshift clone --update $drive"
    expect 3 bootshift clone -y --update "$drive"
    expect 4 bootshift clone -y --rescue "$drive" rescued.img
    read_file rescued.img 2 /home/pi/photos.bin | cmp - tree/root/home/pi/photos.bin
    expect 0 bootshift clone -y --update card.img "$drive"
    assert_same_files card.img "$drive" 2
}

test_a_busy_database_is_patched() {
    make_pi_card card.img
    mount_partition card.img 2 root
    head -c 50M /dev/urandom >root/database
    expect 0 bootshift clone -y --root-size 180M --boot-size 40M card.img drive.img
    "$BUILD/tests/tools/pager" root/database 10 >/dev/null &
    defer end_process $!
    expect 0 bootshift clone -yJ --update card.img drive.img
    assert_json '.bytes_written < 10e6 and .bytes_read < 70e6'
    kill $!
    wait
    umount root
    expect 0 bootshift clone -y --update card.img drive.img
    assert_pi_copy card.img drive.img
    assert_same_files card.img drive.img 1
    assert_same_files card.img drive.img 2
}

test_holes_that_fill_while_a_file_is_read() {
    make_pi_card card.img 400M
    mount_partition card.img 2 root
    truncate -s 100M root/sparse
    "$BUILD/tests/tools/pager" root/sparse 1e6 3000 >/dev/null
    "$BUILD/tests/tools/pager" root/sparse 1000 >/dev/null &
    local pager=$!
    defer sh -c "kill $pager 2>/dev/null || true"
    # --stop ends the writer after the first round.
    mkdir bin
    printf '%s\n' '#!/bin/sh' "[ \"\$1\" != stop ] || kill $pager" >bin/systemctl
    chmod +x bin/systemctl
    PATH=$WORK/bin:$PATH expect 0 bootshift clone -y --stop pager --root-size 300M card.img drive.img
    mount_partition drive.img 2 copy ro
    cmp {root,copy}/sparse
}

test_update_campaign() { update_campaign "${CAMPAIGN_SEED:-1}" "${CAMPAIGN_EVERY:-11}" "$((${CAMPAIGN_POINTS:-0} / 5))"; }
