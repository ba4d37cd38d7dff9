# shellcheck shell=sh disable=SC2154 # its variables are set by the lines that bootshift puts before it
# Added to the initramfs by bootshift, and run before the root is mounted. Starts the card's
# root instead of the drive's if that is missing or broken, or if an earlier trial never reported success.

bootshift_say() {
    echo "bootshift: $*"
    echo "<4>bootshift: $*" 2>/dev/null >/dev/kmsg
}

# bootshift_wait REFERENCE SECONDS: leaves the device in $bootshift_device.
bootshift_wait() {
    bootshift_left=$2
    until bootshift_device=$(bootshift_find "$1"); do
        [ "$bootshift_left" -gt 0 ] || return 1
        bootshift_left=$((bootshift_left - 1))
        sleep 1
    done
}

# Prints why the root mounted at $1 should not be started; or "trial", or nothing.
bootshift_judge() {
    read -r bootshift_release </proc/sys/kernel/osrelease
    bootshift_modules=lib/modules/$bootshift_release
    if [ ! -d "$1/etc" ] || ! bootshift_has_init "$1"; then
        echo root-broken
    elif [ -n "$bootshift_kernel_may_age" ] && [ -d "/$bootshift_modules" ] &&
        [ ! -d "$1/$bootshift_modules" ] && [ ! -d "$1/usr/$bootshift_modules" ]; then
        echo kernel-outdated
    elif [ -e "$1/etc/bootshift/on-trial" ]; then
        read -r bootshift_state <"$1/etc/bootshift/on-trial"
        if [ "${bootshift_state:-started}" = started ]; then
            echo no-good-boot
        elif [ "$bootshift_state" != pending ]; then
            echo "$bootshift_state"
        elif mount -o remount,rw "$bootshift_device" "$1" && echo started >"$1/etc/bootshift/on-trial"; then
            echo trial
        else
            echo root-broken
        fi
    fi
}

bootshift_choose_root() {
    case $bootshift_root in
    *"$bootshift_drive_partuuid"* | *"$bootshift_drive_uuid"*) ;;
    *) return ;;
    esac
    mkdir -p /run/bootshift/root
    bootshift_verdict=drive-missing
    if bootshift_wait "PARTUUID=$bootshift_drive_partuuid" 30 && { [ -z "$bootshift_drive_luks" ] || bootshift_unlock; }; then
        bootshift_verdict=root-broken
        bootshift_type=$(bootshift_type_of "$bootshift_device")
        modprobe "$bootshift_type"
        if mount -t "$bootshift_type" -o "${bootshift_flags:+$bootshift_flags,}ro" "$bootshift_device" /run/bootshift/root; then
            bootshift_verdict=$(bootshift_judge /run/bootshift/root)
            umount /run/bootshift/root
        fi
        [ -z "$bootshift_drive_luks" ] || bootshift_lock "$bootshift_verdict"
    fi
    [ -n "$bootshift_verdict" ] || return

    if ! bootshift_wait "$bootshift_card" 5; then
        : >/run/bootshift/no-card
    elif [ "$bootshift_verdict" = trial ]; then
        bootshift_say "trial boot of the new root; the old one takes over if it fails"
        bootshift_reset_on_failure
        echo 10 >/proc/sys/kernel/panic
        : >/run/bootshift/watch
        bootshift_start_watching
    else
        bootshift_say "starting the old root instead of the new one: $bootshift_verdict"
        echo "$bootshift_verdict" >/run/bootshift/fallback
        [ -z "$bootshift_drive_luks" ] || bootshift_unlock_card_instead
        bootshift_use_root "$bootshift_card" "$bootshift_card_type" "$bootshift_card_flags"
    fi
}

bootshift_choose_root
