# shellcheck shell=sh
# Added to the initramfs by bootshift, and run early: loads the drivers of the new root's drive.
# insmod, unlike modprobe, does not look at the kernel's command line for a module's options.
bootshift_load() {
    bootshift_module=${1##*/}
    bootshift_module=${bootshift_module%.ko}
    bootshift_options=
    read -r bootshift_words </proc/cmdline
    for bootshift_word in $bootshift_words; do
        bootshift_owner=${bootshift_word%%.*}
        while [ "${bootshift_owner#*-}" != "$bootshift_owner" ]; do
            bootshift_owner=${bootshift_owner%%-*}_${bootshift_owner#*-}
        done
        [ "$bootshift_owner" != "$bootshift_module" ] || bootshift_options="$bootshift_options ${bootshift_word#*.}"
    done
    # shellcheck disable=SC2086 # one argument for each option
    "$bootshift_insmod" "$1" $bootshift_options
}

# klibc has no insmod. kmod and busybox, one of which is modprobe, are that too when called by its name.
bootshift_insmod=insmod
if ! command -v insmod >/dev/null; then
    bootshift_insmod=/bootshift/insmod
    ln -sf "$(command -v modprobe)" "$bootshift_insmod"
fi
