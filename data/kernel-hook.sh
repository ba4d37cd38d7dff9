#!/bin/sh
# Installed by bootshift, and run after a kernel or its initramfs has changed: keeps a migration's two disks able
# to start. It never fails an upgrade, since shutdown and the next boot try again.
[ -e /etc/bootshift/role ] || exit 0
/usr/local/lib/bootshift/run verify --settle </dev/null >&2
if [ $? = 127 ]; then
    echo "bootshift is not installed, so the disk that this system was moved from does not get this kernel." >&2
    echo "If the board starts from that disk, install it before you reboot (sudo apt install bootshift)," >&2
    echo "and run: sudo bootshift verify --settle" >&2
fi
exit 0
