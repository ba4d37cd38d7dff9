#!/bin/sh
# Installed by bootshift for 'migrate --fallback ssh-only'. A systemd generator: while this card holds older
# data than the drive, it starts the network and SSH alone. 'bootshift rollback' takes it away.
read -r role </etc/bootshift/role && [ "$role" = old ] || exit 0
set -e
cd "$2"

# Of these, the ones that are enabled: the network, ways in, firewalls and the clock.
wanted=
for name in NetworkManager ModemManager systemd-networkd systemd-resolved networking dhcpcd 'dhcpcd@*' connman \
    wpa_supplicant 'wpa_supplicant@*' iwd avahi-daemon tailscaled zerotier-one 'wg-quick@*' openvpn \
    'openvpn-client@*' ssh sshd dropbear nftables iptables ip6tables netfilter-persistent ufw firewalld chrony \
    chronyd ntp ntpd ntpsec; do
    # shellcheck disable=SC2231 # some names are patterns
    for link in /etc/systemd/system/*.wants/$name.service /etc/systemd/system/*.wants/$name.socket; do
        [ ! -L "$link" ] || wanted="$wanted ${link##*/}"
    done
    for link in /etc/rc2.d/S??"$name"; do
        [ ! -L "$link" ] || [ -e "/lib/systemd/system/$name.service" ] || wanted="$wanted $name.service"
    done
done
# netplan's own generator enables this one, and only for the usual target.
for file in /etc/netplan/*.yaml; do
    [ ! -e "$file" ] || wanted="$wanted systemd-networkd.service"
done

cat >bootshift-ssh-only.target <<UNIT
[Unit]
Description=The network and SSH alone, since this card holds old data
Documentation=man:bootshift(8)
Requires=sysinit.target
After=sysinit.target
AllowIsolate=yes
Wants=getty.target systemd-logind.service systemd-user-sessions.service bootshift-first-boot.service$wanted
UNIT
ln -sf bootshift-ssh-only.target default.target
# A login would start that user's own services, and any service may pull the timers in.
for unit in user@.service timers.target paths.target; do
    ln -sf /dev/null $unit
done
