#!/bin/sh
# Installed by bootshift, and run at each boot of a migrated card or drive.
/usr/local/lib/bootshift/run verify --first-boot
status=$?
[ $status = 127 ] || exit $status

# The migration was made on another computer, and bootshift is not installed here. Getting this far on the
# new root is then all the proof there is.
message=/var/lib/bootshift/message
read -r role </etc/bootshift/role || exit 0
case $role in
trial)
    rm -f /etc/bootshift/on-trial
    echo current >/etc/bootshift/role
    echo "bootshift: the first boot succeeded. This system runs from the new drive." >$message
    sync -f /etc/bootshift $message
    [ ! -e /run/bootshift/watch ] || echo off >/run/bootshift/watch
    ;;
current) [ ! -e $message ] || find $message -mtime +7 -delete ;;
*)
    # The prefix makes it an error in the journal.
    echo "<3>$(cat $message)" >&2
    exit 4
    ;;
esac
