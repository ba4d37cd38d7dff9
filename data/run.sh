#!/bin/sh
# Installed by bootshift: runs the first copy of it that works here. Exits 127 if there is none.
for program in /usr/local/lib/bootshift/bin/bootshift /usr/local/sbin/bootshift /usr/sbin/bootshift; do
    if [ -x "$program" ] && "$program" --version >/dev/null 2>&1; then
        exec "$program" "$@"
    fi
done
exit 127
