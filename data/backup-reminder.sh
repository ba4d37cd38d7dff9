# shellcheck shell=sh
# Installed by bootshift: tells an interactive login of a backup that has failed, or is overdue.
case $- in
*i*) find /var/lib/bootshift/backups -name '*.reminder' -exec cat {} + 2>/dev/null | while read -r due words; do
    [ "$(date +%s)" -lt "$due" ] || printf '\n%s\n' "$words" | fold -s
done ;;
esac
