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
    echo "bootshift: the trial boot succeeded. This system runs from the new drive." >/var/lib/bootshift/message
fi
