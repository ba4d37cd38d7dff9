#!/bin/sh
# Installed by bootshift, and run after a kernel or its initramfs has changed: keeps a migration's two disks able
# to start. It never fails an upgrade, since shutdown and the next boot try again.
[ ! -e /etc/bootshift/role ] || /usr/local/lib/bootshift/run verify --settle </dev/null >&2
exit 0
