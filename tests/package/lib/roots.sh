# shellcheck shell=bash
# Throw-away Debian systems to install into. Nothing of the checkout is visible in them.

. "$ROOT/scripts/lib/debian.sh"

# fresh_system NAME: a copy in system/ of one that the recipe beside this file makes.
fresh_system() {
    local system
    system=$(cached "$ROOT/tests/package/lib/system" "$1")
    cp -a "$system" system
}

# inside COMMAND...: its mounts are private, and end with it.
inside() {
    # shellcheck disable=SC2016 # the inner shell expands it
    unshare -m sh -ec 'mount --bind system system
        for tree in dev proc sys; do mount --rbind /$tree system/$tree; done
        exec chroot system "$@"' sh env -u BUILD -u SANITIZE -u TMPDIR DEBIAN_FRONTEND=noninteractive "$@"
}

# package deb|tar ARCH: prints its path.
package() { DIST=$WORK/dist "$ROOT/scripts/package" "$@"; }

# assert_migrates COMMAND...: that bootshift, inside the system, moves a Raspberry Pi's card to a drive.
assert_migrates() {
    local card=system/srv/card.img drive=system/srv/drive.img
    rm -rf "$card" "$drive" system/srv/state
    make_pi_card "$card"
    truncate -s 512M "$drive"
    expect 0 inside "$@" migrate /srv/drive.img --from /srv/card.img --state-dir /srv/state \
        --board rpi4 --no-bench --yes --json
    assert_json .verified
    assert_clean "$drive" 1
    assert_clean "$drive" 2
    assert_differ "$(disk_id "$drive")" "$(disk_id "$card")"
    assert_contains "$(read_file "$drive" 1 /cmdline.txt)" "root=PARTUUID=$(disk_id "$drive")-02 "
    read_file "$drive" 2 /home/pi/photos.bin | cmp - tree/root/home/pi/photos.bin
}
