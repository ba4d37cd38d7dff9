# shellcheck shell=sh disable=SC2034,SC2154 # it shares its variables with the fallback, which follows it
# Added to the initramfs by bootshift: what the fallback needs where the drive's root is encrypted.

bootshift_table=/cryptroot/crypttab
[ -f $bootshift_table ] || bootshift_table=/etc/crypttab
bootshift_cryptsetup=/usr/lib/systemd/systemd-cryptsetup

bootshift_is_drive() {
    case $1 in
    *"$bootshift_drive_luks"* | *"$bootshift_drive_partuuid"*) ;;
    *) return 1 ;;
    esac
}

# Prints the card's own account of the move, which the drive cannot give while it is locked.
bootshift_role_of_card() {
    [ -z "$bootshift_card_luks" ] && bootshift_wait "$bootshift_card" 5 || return
    bootshift_type=$(bootshift_type_of "$bootshift_device")
    modprobe "$bootshift_type"
    bootshift_options=${bootshift_card_flags-$bootshift_flags}
    mount -t "$bootshift_type" -o "${bootshift_options:+$bootshift_options,}ro" "$bootshift_device" /run/bootshift/root || return
    [ ! -f /run/bootshift/root/etc/bootshift/role ] || read -r bootshift_role </run/bootshift/root/etc/bootshift/role
    umount /run/bootshift/root
    echo "$bootshift_role"
}

# Fails if nothing was asking. askpass blocks every other signal.
bootshift_end_question() {
    bootshift_found=false
    for bootshift_process in /proc/[0-9]*; do
        read -r bootshift_program <"$bootshift_process/comm" || continue
        case $bootshift_program in cryptroot | askpass) kill -9 "${bootshift_process#/proc/}" && bootshift_found=true ;; esac
    done 2>/dev/null
    $bootshift_found
}

# Debian's own scripts ask, on the console and through dropbear, and have no time limit.
bootshift_unlock_by_scripts() {
    : >/run/bootshift/unlocking
    [ "$1" = 0 ] || (
        bootshift_left=$1
        while sleep 1 && [ -e /run/bootshift/unlocking ]; do
            [ $((bootshift_left -= 1)) -gt 0 ] || bootshift_end_question
        done
    ) &
    (run_scripts /scripts/local-top)
    rm /run/bootshift/unlocking
    # A child that was born during the sweep would go on reading the console under the card's system.
    for bootshift_sweep in 1 2 3; do
        bootshift_end_question || break
        sleep 1
    done
}

# systemd is not running yet. It opens the root again later, with the passphrase that this leaves in the keyring.
bootshift_unlock_by_systemd() {
    modprobe dm-crypt
    mkdir -p /run/systemd/ask-password
    bootshift_load_drivers # the keyboard's
    sleep 1
    bootshift_load_drivers
    [ ! -x /usr/lib/systemd/systemd-vconsole-setup ] || /usr/lib/systemd/systemd-vconsole-setup 2>/dev/null
    [ ! -f /usr/local/sbin/bootshift-card-key ] ||
        sh /usr/local/sbin/bootshift-card-key "/etc/cryptsetup-keys.d/$bootshift_name.key"
    # Without a terminal of its own, it would show what is typed.
    DM_DISABLE_UDEV=1 setsid -c -w $bootshift_cryptsetup attach "$bootshift_name" "$bootshift_device" \
        "${bootshift_key:-none}" "${bootshift_settings:+$bootshift_settings,}timeout=$1" 0<>/dev/console >&0 2>&0
}

# Takes the partition in $bootshift_device, and leaves the filesystem inside it there.
bootshift_unlock() {
    bootshift_verdict=not-unlocked
    bootshift_patience=300
    read -r bootshift_words </proc/cmdline
    for bootshift_word in $bootshift_words; do
        case $bootshift_word in bootshift.unlock=[1-9]*) bootshift_patience=${bootshift_word#*=} ;; esac
    done
    # Only a trial gives up: later the card's data is old, and waiting is the lesser evil.
    case $(bootshift_role_of_card) in
    current) return 1 ;;
    leaving) bootshift_say "unlock the drive within $bootshift_patience seconds, or the card starts" ;;
    *) bootshift_patience=0 ;;
    esac

    while read -r bootshift_name bootshift_source bootshift_key bootshift_settings; do
        ! bootshift_is_drive "$bootshift_source" || break
    done <$bootshift_table
    [ -n "$bootshift_name" ] || return 1
    if [ $bootshift_table = /etc/crypttab ]; then
        bootshift_unlock_by_systemd "$bootshift_patience"
    else
        bootshift_unlock_by_scripts "$bootshift_patience"
    fi
    bootshift_device=/dev/mapper/$bootshift_name
    [ -e "$bootshift_device" ]
}

# bootshift_lock VERDICT
bootshift_lock() {
    if [ $bootshift_table = /etc/crypttab ]; then
        DM_DISABLE_UDEV=1 $bootshift_cryptsetup detach "$bootshift_name"
    elif [ "${1:-trial}" != trial ]; then
        cryptsetup close "$bootshift_name"
    fi
}

# The boot is not to wait for the drive, but for the card, if that is encrypted too.
bootshift_unlock_card_instead() {
    bootshift_lines=
    while read -r bootshift_name bootshift_source bootshift_settings; do
        if bootshift_is_drive "$bootshift_source"; then
            [ -n "$bootshift_card_luks" ] || continue
            bootshift_source=UUID=$bootshift_card_luks
        fi
        bootshift_lines="$bootshift_lines$bootshift_name $bootshift_source $bootshift_settings
"
    done <$bootshift_table
    printf %s "$bootshift_lines" >$bootshift_table
    [ -z "$bootshift_card_luks" ] || bootshift_card=UUID=$bootshift_card_uuid
}
