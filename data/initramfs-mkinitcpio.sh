# shellcheck shell=sh disable=SC2034,SC2317 # mkinitcpio's init calls the functions, and reads the variables
# Added to the initramfs by bootshift, as mkinitcpio's last hook.
# shellcheck source=data/initramfs-generic.sh
. /bootshift/generic

# Since version 39, the check of the root reads the last root= in its own copy of the command line.
bootshift_use_root() {
    root=$1
    [ -z "$2" ] || rootfstype=$2 rootflags=$3
    [ ! -f /tmp/cmdline ] || echo "root=$1" >>/tmp/cmdline
}

# It takes no notice of panic=, and every failure ends in this function.
bootshift_reset_on_failure() {
    launch_interactive_shell() {
        sleep 10
        reboot -f
    }
}

run_earlyhook() { bootshift_run drivers; }
run_hook() { bootshift_run root; }
