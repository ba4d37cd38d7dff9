#!/bin/sh
# Installed by bootshift, and run at each boot of a migrated card or drive.
for program in /usr/local/lib/bootshift/bin/bootshift /usr/local/sbin/bootshift /usr/sbin/bootshift; do
    if [ -x "$program" ] && "$program" --version >/dev/null 2>&1; then
        exec "$program" verify --first-boot
    fi
done

# The migration was made on another computer, and bootshift is not installed here. Getting this far on the
# new root is then all the proof there is.
if [ -e /etc/bootshift/on-trial ]; then
    rm /etc/bootshift/on-trial && sync -f /etc/bootshift
    [ ! -e /run/bootshift/watch ] || echo off >/run/bootshift/watch
fi
message=/var/lib/bootshift/message
if grep -qs 'not yet confirmed' $message; then
    echo "bootshift: the first boot succeeded. This system runs from the new drive." >$message
elif grep -qs succeeded $message; then
    find $message -mtime +7 -delete
fi
