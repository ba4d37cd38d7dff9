# shellcheck shell=bash
# --hostname, --label and --exclude-from.

test_second_board_has_its_own_identity() {
    local root=tree/root type key
    pi_table card.img
    pi_trees 5e3da3da
    mkdir -p $root/etc/{ssh,cloud} $root/var/lib/{dbus,systemd,tailscale}
    printf '# named by hand\nPi\n' >$root/etc/hostname
    printf '127.0.0.1 localhost\n127.0.1.1\tpi.lan pi pihole # pi\n10.0.0.2 pi\n' >$root/etc/hosts
    echo 0123456789abcdef0123456789abcdef | tee $root/etc/machine-id $root/var/lib/{systemd/random-seed,tailscale/tailscaled.state}
    ln -s /etc/machine-id $root/var/lib/dbus/machine-id
    printf '#static ip_address=10.0.0.9/24\nstatic ip_address=10.0.0.2/24\n' >$root/etc/dhcpcd.conf
    printf '#cloud-config\r\nhostname: pi\r\nmanage_etc_hosts: true\r\n' >tree/boot/user-data
    for type in ed25519 ecdsa; do ssh-keygen -q -t $type -N '' -f $root/etc/ssh/ssh_host_${type}_key; done
    pi_format card.img
    expect 2 bootshift clone -y card.img second.img --hostname 'bad name'
    expect 0 bootshift clone -y card.img second.img --hostname shed
    assert_said Tailscale
    assert_said /etc/dhcpcd.conf
    assert_pi_copy card.img second.img
    mount_partition second.img 2 copy ro
    assert_equal "$(<copy/etc/hostname)" shed
    assert_equal "$(<copy/etc/hosts)" $'127.0.0.1 localhost\n127.0.1.1\tshed.lan shed pihole # pi\n10.0.0.2 pi'
    assert_equal "$(read_file second.img 1 /user-data)" $'#cloud-config\r\nhostname: "shed"\r\nmanage_etc_hosts: true\r'
    grep -qxE '[0-9a-f]{32}' copy/etc/machine-id
    assert_differ "$(<copy/etc/machine-id)" "$(<$root/etc/machine-id)"
    assert_equal "$(readlink copy/var/lib/dbus/machine-id)" /etc/machine-id
    [ ! -e copy/var/lib/systemd/random-seed ]
    for type in ed25519 ecdsa; do
        key=etc/ssh/ssh_host_${type}_key
        assert_equal "$(ssh-keygen -yf copy/$key) $(stat -c %a copy/$key)" "$(<copy/$key.pub) 600"
        assert_differ "$(cut -d' ' -f2 copy/$key.pub)" "$(cut -d' ' -f2 $root/$key.pub)"
    done
}

test_label_and_exclude_from() {
    pi_table card.img
    pi_trees 5e3da3da
    sed -i s/PARTUUID=5e3da3da-02/LABEL=rootfs/ tree/root/etc/fstab
    touch tree/root/var/log/{old.gz,kept}
    pi_format card.img
    expect 0 bootshift clone -y card.img blocks.img --label spare
    assert_equal "$(fs_tag blocks.img 2 LABEL)" spare
    assert_pi_copy card.img blocks.img
    refused 'too long' blocks.img clone -y card.img blocks.img --label seventeen-letters
    refused 'by label' blocks.img clone -y card.img blocks.img --label rootfs
    printf '\xef\xbb\xbf/home/pi/photos.bin\r\n\r\n# kept\r\n- *.gz' >list
    expect 0 bootshift clone -y card.img files.img --exclude-from list --label other
    assert_equal "$(fs_tag files.img 2 LABEL)" other
    assert_no_file files.img 2 /home/pi/photos.bin /var/log/old.gz
    has_file files.img 2 /var/log/kept
    echo '+ /home' >list
    expect 2 bootshift clone -y card.img files.img --exclude-from list
    expect 2 bootshift clone -y card.img files.img --exclude-from missing
}
