# shellcheck shell=sh disable=SC2034,SC2317 # mkinitcpio's init calls the functions, and reads the variables
# Added to the initramfs by bootshift, as mkinitcpio's last hook.
# shellcheck source=data/initramfs-generic.sh
. /bootshift/generic

bootshift_use_root() { root=$1; }
run_earlyhook() { bootshift_run drivers; }
run_hook() { bootshift_run root; }
