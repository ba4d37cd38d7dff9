# shellcheck shell=bash
# What bootshift edits keeps its metadata, and what it makes is labelled for its place.
. "$ROOT/tests/integration/lib/life.sh"

RULES=etc/selinux/targeted/contexts/files/file_contexts

# label_for RULES PATH: by libselinux, for a path below the current directory.
label_for() {
    local type=file
    [ ! -d "$2" ] || type=dir
    [ ! -L "$2" ] || type=lnk_file
    matchpathcon -Nn -f "$1" -m $type "${2#.}/"
}

label_of() { getfattr -h --only-values -n security.selinux "$1" | tr -d '\0'; }

# The system in the current directory gets a policy, and its labels.
add_selinux() {
    local path
    mkdir -p "${RULES%/*}"
    printf '%s\n' SELINUX=enforcing SELINUXTYPE=targeted >etc/selinux/config
    sed -E 's/(\S+)$/system_u:object_r:\1:s0/' >$RULES <<'EOF'
/var/lib/bootshift/migration\.json -- exact_t
/.* default_t
/ -d root_t
/etc(/.*)? etc_t
/etc/ssh/ssh_host.*_key -- sshd_key_t
/usr(/.*)? usr_t
/usr/(.*/)?s?bin(/.*)? bin_t
/usr/lib/systemd/system(/.*)? systemd_unit_file_t
/usr/lib/systemd/system/.* -l unit_link_t
/var/lib(/.*)? var_lib_t
EOF
    echo '/etc/systemd/system /usr/lib/systemd/system' >$RULES.subs_dist
    echo '/var/lib/bootshift -d system_u:object_r:local_t:s0' >$RULES.local
    find . | while read -r path; do
        setfattr -h -n security.selinux -v "$(label_for $RULES "$path")" "$path"
    done
}

assert_labelled_rightly() {
    local path
    find . ! -path ./lost+found | while read -r path; do
        assert_equal "$(label_of "$path")" "$(label_for $RULES "$path")" "the label of $path"
    done
}

describe() {
    stat -c '%u %g %a' "$@"
    getfattr -dm - -e hex "$@"
    lsattr "$@"
}

test_edited_files_keep_everything() {
    make_pi_card card.img
    mount_partition card.img 2 top
    echo pi >top/etc/hostname
    chown 7:8 top/etc/fstab
    chmod 2640 top/etc/fstab
    setfacl -m u:4242:r top/etc/fstab
    setfattr -n user.note -v kept top/etc/fstab
    setfattr -n security.selinux -v system_u:object_r:chosen_t:s0 top/etc/fstab
    chattr +di top/etc/fstab
    setfacl -dm u:4343:r top/etc
    (cd top && describe etc/{fstab,hostname}) >before
    umount top
    expect 0 bootshift clone -y card.img drive.img --hostname second
    assert_pi_copy card.img drive.img
    mount_partition drive.img 2 top ro
    assert_equal "$(cat top/etc/hostname)" second
    (cd top && describe etc/{fstab,hostname}) | diff before -
}

test_a_migration_labels_what_it_makes_on_both_disks() {
    set_up rpi4 raspios_bullseye
    on_root "$card" add_selinux
    start_from "$card"
    expect 0 on_board migrate -y --no-bench --no-catch-up --from "$card" "$drive"
    on_root "$card" test -s var/lib/bootshift/migration.json
    on_root "$card" assert_labelled_rightly
    arrive_on "$drive"
    on_root "$drive" assert_labelled_rightly
}

test_a_copy_by_files_labels_what_it_makes() {
    make_pi_card card.img
    ROOT_NUMBER=2
    mkdir -p keys/etc/ssh
    ssh-keygen -q -t ed25519 -N '' -f keys/etc/ssh/ssh_host_ed25519_key
    on_root card.img cp -r "$WORK/keys/etc" .
    on_root card.img touch usr/sbin/{sfdisk,resize2fs}
    on_root card.img add_selinux
    expect 0 bootshift clone -y card.img small.img --shrink --hostname second
    on_root small.img test -s etc/systemd/system/bootshift-grow.service
    on_root small.img assert_labelled_rightly
    expect 0 bootshift clone -y card.img other.img --shrink
    expect 0 bootshift clone -y --update card.img other.img
    on_root other.img assert_labelled_rightly
}

test_a_system_without_labels_gets_none() {
    make_pi_card card.img
    expect 0 bootshift clone -y card.img drive.img --hostname second
    mount_partition drive.img 2 top ro
    assert_equal "$(cat top/etc/hostname)$(getfattr -hRm security.selinux top)" second
}
