# shellcheck shell=bash
# `bootshift tune` on card images of each distribution's kind.

tune() { on_board tune --from card.img --yes "$@"; }

ROCK_UUID=0f0e0d0c-1111-2222-3333-444455556666

# One ext4 partition with /boot in it, from $WORK/tree.
rock_card() {
    mkdir -p tree/etc
    echo "UUID=$ROCK_UUID / ext4 defaults 0 1" >tree/etc/fstab
    rm -f card.img
    make_disk card.img 64M <<<'start=32768, type=83, bootable'
    make_ext4 card.img 1 tree -U $ROCK_UUID
    make_board rockpi4
    add_nvme_drive nvme0n1 '2.5 GT/s PCIe'
}

# round_trip NAME PARTITION PATH TEXT: on puts the text in that file, and off restores every byte.
round_trip() {
    rm -f before
    ! has_file card.img "$2" "$3" || read_file card.img "$2" "$3" >before
    expect 0 tune "$1" on
    assert_contains "$(read_file card.img "$2" "$3")" "$4"
    expect 0 tune "$1" on --json
    assert_json '.changed == false'
    expect 0 tune "$1" off
    if [ -e before ]; then read_file card.img "$2" "$3" | cmp - before; else assert_no_file card.img "$2" "$3"; fi
    assert_clean card.img "$2"
}

test_no_uas_is_merged_into_existing_quirks() {
    pi_table card.img
    pi_trees 5e3da3da
    sed -i 's/rootwait/usb-storage.quirks=0bc2:2321:u,152d:0578:t rootwait/' tree/boot/cmdline.txt
    pi_format card.img
    make_board rpi4
    expect 3 tune no-uas on
    add_usb_drive sda 5000 uas 152d:0578
    round_trip no-uas 1 /cmdline.txt ' usb-storage.quirks=0bc2:2321:u,152d:0578:tu rootwait'
    add_usb_drive sdb 5000 uas 174c:55aa
    expect 3 tune no-uas on
    assert_said --drive
    expect 0 tune no-uas on --drive sdb
    expect 0 tune no-uas --json
    assert_json '[.tunings[] | [.drive, .set, .active]] == [["sda", false, false], ["sdb", true, false]]'
    assert_json '.notes[0].code == "tuning-inactive"'
    add_usb_drive sdb 5000 usb-storage 174c:55aa
    expect 0 tune no-uas --json
    assert_json '.tunings[1].active and .notes == []'
}

test_gen3_is_for_the_pi_5_and_asks_first() {
    local before
    make_pi_card card.img
    before=$(digest card.img)
    make_board rpi4
    expect 3 tune pcie-gen3 on
    make_board rpi5
    expect 2 tune pcie-gen3 maybe
    expect 3 on_board tune --from card.img pcie-gen3 on
    expect 0 tune pcie-gen3 on --dry-run
    assert_said 'not certified'
    assert_equal "$(digest card.img)" "$before"
    round_trip pcie-gen3 1 /config.txt dtparam=pciex1_gen=3
}

test_trim_needs_the_bridge_to_claim_it() {
    local rule=/etc/udev/rules.d/60-bootshift-trim-04e8-4001.rules
    make_pi_card card.img
    make_board rpi4
    add_usb_drive sda
    expect 3 tune trim on
    assert_said unchecked-trim
    printf '\0\262\0\4\0\0\0\0' >sysroot/sys/block/sda/device/vpd_pgb2
    expect 3 tune trim on --allow unchecked-trim
    printf '\0\262\0\4\0\200\0\0' >sysroot/sys/block/sda/device/vpd_pgb2
    round_trip trim 2 $rule 'ATTRS{idProduct}=="4001", ATTR{provisioning_mode}="unmap"'
}

test_gen2_on_armbian_takes_the_name_from_the_files() {
    local prefix file name
    while read -r prefix file name; do
        rm -rf tree
        mkdir -p tree/boot/dtb-6.6/rockchip/overlay
        ln -s dtb-6.6 tree/boot/dtb
        touch "tree/boot/dtb/rockchip/overlay/$file.dtbo"
        printf '%s\n' "overlay_prefix=$prefix" overlays=uart4 "rootdev=UUID=$ROCK_UUID" >tree/boot/armbianEnv.txt
        rock_card
        round_trip pcie-gen2 1 /boot/armbianEnv.txt "overlays=uart4 $name"$'\n'
    done <<EOF
rockchip rockchip-pcie-gen2 pcie-gen2
rockchip rockchip-rk3399-pcie-gen2 rk3399-pcie-gen2
rockchip-rk3399 rockchip-rk3399-pcie-gen2 pcie-gen2
EOF
    expect 0 tune pcie-gen2 on
    assert_said 'lose data'
    expect 0 tune
    assert_said 'this kernel ignores it'
    rm tree/boot/dtb/rockchip/overlay/*
    rock_card
    expect 3 tune pcie-gen2 on
}

test_gen2_on_both_kinds_of_radxa_image() {
    mkdir -p tree/boot/{extlinux,overlays,dtbo}
    printf '%s\n' 'label l0' $'\tlinux /boot/vmlinuz' $'\tappend root=UUID='$ROCK_UUID >tree/boot/extlinux/extlinux.conf
    printf '%s\n' intfc:uart2=off '#intfc:dtoverlay=pcie-gen2' intfc:spi1=off >tree/boot/hw_intfc.conf
    touch tree/boot/overlays/pcie-gen2.dtbo
    rock_card
    round_trip pcie-gen2 1 /boot/hw_intfc.conf $'off\nintfc:dtoverlay=pcie-gen2\nintfc'

    rm -r tree/boot/overlays
    echo overlay >tree/boot/dtbo/rk3399-pcie0-gen2.dtbo.disabled
    rock_card
    round_trip pcie-gen2 1 /boot/extlinux/extlinux.conf 'fdtoverlays /boot/dtbo/rk3399-pcie0-gen2.dtbo'
    assert_equal "$(read_file card.img 1 /boot/dtbo/rk3399-pcie0-gen2.dtbo.disabled)" overlay
    assert_no_file card.img 1 /boot/dtbo/rk3399-pcie0-gen2.dtbo
}
