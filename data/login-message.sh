# shellcheck shell=sh
# Installed by bootshift: tells an interactive login how the move to the new drive stands.
case $- in
*i*) [ ! -s /var/lib/bootshift/message ] || { echo && fold -s /var/lib/bootshift/message; } ;;
esac
