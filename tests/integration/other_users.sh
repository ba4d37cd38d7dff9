# shellcheck shell=bash
# Root at work in a directory that belongs to another user.

OTHER=4242

# Their directory, theirs/, and a file of root's, vault/secret.
set_the_scene() {
    unset SUDO_UID
    make_pi_card card.img
    install -d -o $OTHER theirs
    install -d -m 700 vault
    install -m 600 /dev/stdin vault/secret <<<secret
}

# their_link DESTINATION NAME
their_link() {
    ln -sfn "$1" "$2"
    chown -h $OTHER "$2"
}

assert_vault_is_untouched() {
    assert_equal "$(ls -A vault) $(stat -c '%u %a' vault/secret) $(cat vault/secret)" 'secret 0 600 secret'
}

# A stand-in for e2fsck, which every clone runs, does it at a known point of the copy.
during_the_copy() {
    mkdir -p bin
    printf '#!/bin/sh\n(cd "%s" && %s)\nexec %s "$@"\n' "$WORK" "$1" "$(command -v e2fsck)" >bin/e2fsck
    chmod +x bin/e2fsck
    PATH=$WORK/bin:$PATH
}

test_a_scratch_file_that_is_swapped_for_a_link_gives_nothing_away() {
    set_the_scene
    install -o $OTHER -m 644 /dev/null theirs/backup.img
    during_the_copy "ln -sfn $WORK/vault/secret theirs/backup.img.bootshift-scratch"
    expect 1 bootshift clone -y card.img theirs/backup.img --shrink
    assert_vault_is_untouched
    assert_said 'was moved or replaced'
}

test_a_directory_that_is_swapped_for_a_link_is_not_followed() {
    set_the_scene
    install -d -o $OTHER theirs/backups
    during_the_copy '[ -e theirs/moved ] || { mv theirs/backups theirs/moved && ln -s ../vault theirs/backups; }'
    expect 0 bootshift clone -y card.img theirs/backups/backup.img.zst --shrink
    assert_vault_is_untouched
    assert_equal "$(stat -c '%n %u %a' theirs/moved/*)" 'theirs/moved/backup.img.zst 0 600'
}

test_their_links_to_what_is_not_theirs_are_refused() {
    set_the_scene
    their_link ../vault/secret theirs/file
    their_link ../vault/new theirs/new
    their_link ../vault theirs/directory
    their_link ../card.img theirs/card.img
    their_link ../vault/secret theirs/packed.img.gz
    truncate -s 256M drive.img
    local before sample=$ROOT/tests/formats/bench-v1.json line
    before=$(digest card.img)
    while read -r -a line; do
        "$BOOTSHIFT" --state-dir state "${line[@]}" >out 2>err </dev/null && fail "it ran: ${line[*]}"
        assert_said "another user's link"
    done <<EOF
clone -y card.img theirs/file --shrink
clone -y card.img theirs/directory/backup.img
clone -y theirs/card.img drive.img
clone -y theirs/packed.img.gz drive.img
clone -y card.img drive.img --exclude-from theirs/file
wipe -y theirs/card.img
wipe -y card.img --backup theirs/new
wipe -y card.img --backup theirs/directory/backup
wipe -y card.img --state-dir theirs/directory
bench theirs/directory --size 2M
bench theirs/card.img --destructive -y
bench theirs --size 2M --save theirs/file
report theirs/file
status --capture theirs/new
report $sample --html theirs/new
EOF
    zstd -q1 card.img
    TMPDIR=theirs/directory expect 3 bootshift clone -y card.img.zst new.img --exclude /home
    assert_said "another user's link"
    assert_vault_is_untouched
    assert_equal "$(digest card.img)" "$before"
}

test_harmless_links_are_followed() {
    set_the_scene
    install -d -o $OTHER disk
    their_link ../disk theirs/backups
    expect 0 bootshift clone -y card.img theirs/backups/backup.img
    assert_pi_copy card.img disk/backup.img
    their_link ../vault theirs/own
    SUDO_UID=$OTHER expect 0 bootshift report "$ROOT/tests/formats/bench-v1.json" --html theirs/own/page.html
    [ -s vault/page.html ]
}

test_an_image_that_they_put_there_becomes_private() {
    set_the_scene
    local name
    for name in theirs/backup.img theirs/backup.img.zst; do
        install -o $OTHER -m 644 /dev/null $name
        [[ $name == *.zst ]] || truncate -s 256M $name
        expect 0 bootshift clone -y card.img $name
        assert_said 'now readable by root only'
        assert_equal "$(stat -c '%u %a' $name)" '0 600'
        # What root then chooses is kept.
        chown $OTHER $name
        chmod 640 $name
        expect 0 bootshift clone -y card.img $name
        assert_equal "$(stat -c '%u %a' $name)" "$OTHER 640"
    done
}

test_an_image_that_they_hold_open_is_refused() {
    set_the_scene
    install -o $OTHER -m 644 /dev/null theirs/backup.img
    truncate -s 256M theirs/backup.img
    exec 7<theirs/backup.img
    refused 'another program has it open' theirs/backup.img clone -y card.img theirs/backup.img
    assert_equal "$(stat -c '%u %a' theirs/backup.img)" "$OTHER 644"
}

test_the_copys_own_directory_is_taken_from_them() {
    set_the_scene
    mount_partition card.img 2 top
    install -d -o $OTHER top/.bootshift-copy
    install -o $OTHER -m 644 /dev/null top/home/pi/tap
    ln top/home/pi/tap top/.bootshift-copy/manifest.new
    umount top
    expect 0 bootshift clone -y card.img drive.img
    expect 0 bootshift clone -y --update card.img drive.img
    mount_partition drive.img 2 copy ro
    assert_equal "$(stat -c '%u %a' copy/.bootshift-copy{,/manifest} | paste -sd,)" '0 700,0 600'
    assert_equal "$(stat -c %s copy/home/pi/tap)" 0
}

test_nothing_private_is_made_readable_whatever_the_umask() {
    set_the_scene
    umask 0
    expect 0 bootshift clone -y card.img theirs/plain.img
    expect 0 bootshift clone -y card.img theirs/small.img --shrink
    expect 0 bootshift clone -y card.img theirs/packed.img.zst
    expect 0 bootshift wipe -y theirs/plain.img --backup theirs/table
    expect 0 bootshift wipe -y theirs/small.img
    assert_equal "$(find theirs state -type f -printf '%U %m\n' | uniq -c | xargs)" '5 0 600'
    assert_equal "$(stat -c %a state)" 755
}
