# shellcheck shell=sh disable=SC2034 # the variables are for bootshift's other scripts
# Added by bootshift: what its scripts need where nothing but a shell and the kernel's own files can be relied on.
read -r bootshift_words </proc/cmdline
bootshift_root='' bootshift_flags=''
for bootshift_word in $bootshift_words; do
    case $bootshift_word in
    root=*) bootshift_root=${bootshift_word#*=} ;;
    rootflags=*) bootshift_flags=${bootshift_word#*=} ;;
    esac
done

# udev may not run yet. Each driver reveals further devices, so this is repeated until the disk is there.
bootshift_load_drivers() {
    set --
    [ ! -d /sys/bus/mmc ] || set -- mmc_block # a card has no modalias file
    for bootshift_file in /sys/bus/*/devices/*/modalias; do
        read -r bootshift_alias <"$bootshift_file" && set -- "$@" "$bootshift_alias"
    done 2>/dev/null
    [ $# = 0 ] || modprobe -abq -- "$@" >/dev/null 2>&1
}

bootshift_find() {
    blkid -c /dev/null -l -o device -t "$1" && return
    bootshift_load_drivers
    return 1
}

bootshift_type_of() { blkid -c /dev/null -o value -s TYPE "$1"; }

# A separate /usr is not mounted yet, and its init cannot be seen.
bootshift_has_init() {
    [ -x "$1/usr/lib/systemd/systemd" ] || [ -x "$1/lib/systemd/systemd" ] ||
        { [ -L "$1/sbin" ] && [ -d "$1/usr" ] && [ ! -e "$1/usr/sbin" ]; }
}

# dracut takes no notice of panic=.
bootshift_reset_on_failure() {
    [ ! -d /etc/cmdline.d ] || echo 'rd.shell=0 rd.emergency=reboot' >/etc/cmdline.d/99-bootshift.conf
}

# bootshift_use_root ROOT [TYPE FLAGS]. Whatever runs next learns the root from /proc/cmdline.
bootshift_use_root() {
    bootshift_line="root=$1${2:+ rootfstype=$2}${3:+ rootflags=$3} noresume"
    read -r bootshift_words </proc/cmdline
    for bootshift_word in $bootshift_words; do
        case $bootshift_word in
        root=* | resume=*) ;;
        rootfstype=* | rootflags=*) [ -n "$2" ] || bootshift_line="$bootshift_line $bootshift_word" ;;
        *) bootshift_line="$bootshift_line $bootshift_word" ;;
        esac
    done
    echo "$bootshift_line" >/run/bootshift/cmdline
    mount -o bind /run/bootshift/cmdline /proc/cmdline
}

# bootshift_run drivers|root
bootshift_run() {
    for bootshift_script in /bootshift/*."$1"; do
        # shellcheck disable=SC1090
        [ ! -f "$bootshift_script" ] || . "$bootshift_script"
    done
}
