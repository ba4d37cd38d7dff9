# shellcheck shell=bash disable=SC2153 # other_root_card sets CARD
# `mount`: a disk as its system saw it, read-only, and nothing left after `umount -R`.
. "$ROOT/tests/integration/lib/life.sh"

# look STATUS DISK: at old/.
look() {
    mkdir -p old
    defer umount -R "$WORK/old"
    expect "$1" bootshift mount -J "$2" old
}

has_no_holder() { ! pgrep -f -- "--state-dir $WORK/state mount" >/dev/null; }

stop_looking() {
    umount -R old
    wait_until 10 has_no_holder
    wait_until 10 has_no_loop_on "$1"
    assert_equal "$(grep -F "$WORK/old" /proc/self/mountinfo || true)" "" "the mounts that are left"
}

test_a_copy_shows_as_its_system_saw_it_and_stays_as_it_is() {
    local image before
    share_mounts
    make_pi_card card.img
    expect 0 bootshift clone -y card.img copy.img
    expect 0 bootshift clone -y card.img copy.img.zst
    for image in copy.img copy.img.zst; do
        before=$(digest $image)
        look 0 $image
        cmp old/home/pi/photos.bin tree/root/home/pi/photos.bin
        cmp old/boot/firmware/kernel8.img tree/boot/kernel8.img
        expect 1 touch old/new old/boot/firmware/new
        assert_equal "$(grep -c 'Read-only' err)" 2
        expect 3 bootshift mount $image old
        [ $image != copy.img ] || expect 3 bootshift clone -y --update card.img copy.img
        stop_looking $image
        assert_equal "$(digest $image)" "$before" "$image after a look"
    done
    expect 0 bootshift clone -y --update card.img copy.img
}

test_what_is_only_in_the_journal_shows() {
    local before
    set_up rpi4 raspios_bookworm
    on_root "$card" mkdir -p boot/firmware
    remember_root "$card"
    write_diary "$card" 'last words'
    cut_power "$card"
    before=$(digest "$card")
    look 0 "$card"
    assert_equal "$(<old/diary)" 'last words'
    stop_looking "$card"
    assert_equal "$(digest "$card")" "$before" "the card after a look"
}

test_subvolumes_and_binds_take_their_places_and_no_link_leads_out() {
    other_root_card btrfs mkfs.btrfs -q
    local name
    for name in @ @home @photos; do btrfs -q subvolume create top/$name; done
    cp -a tree/root/. top/@
    mkdir -p top/@home/pi/photos top/@/srv outside
    echo cat >top/@photos/cat.jpg
    ln -s "$WORK/outside" top/@home/link
    sed -i 's/defaults,noatime/subvol=@/' top/@/etc/fstab
    cat >>top/@/etc/fstab <<END
/home/pi /srv none bind 0 0
PARTUUID=5e3da3da-02 /home/pi/photos btrfs subvol=@photos 0 0
PARTUUID=5e3da3da-02 /home btrfs subvol=@home,compress=zstd 0 0
PARTUUID=5e3da3da-02 /home/link btrfs subvol=@photos,nofail 0 0
LABEL=elsewhere /mnt ext4 nofail 0 0
END
    btrfs subvolume set-default top/@
    # The second time, the running system has it mounted for writing.
    umount top
    for _ in unmounted mounted; do
        look 4 "$CARD"
        assert_json '[.notes[].message] == ["/home/link is left out: it has no directory /home/link."]'
        assert_equal "$(<old/home/pi/photos/cat.jpg) $(ls old/srv) $(ls outside)" 'cat photos '
        expect 1 touch old/home/new
        stop_looking "$CARD"
        mountpoint -q top || mount_at "${CARD}p2" top
    done
}

test_a_disk_without_a_system_shows_each_partition() {
    mkdir files
    echo data >files/file
    make_disk data.img 32M <<<$'label: dos\n,,83'
    make_ext4 data.img 1 files
    look 0 data.img
    assert_equal "$(<old/partition-1/file)" data
    stop_looking data.img
}
