# shellcheck shell=bash disable=SC2016 # inner shells expand them
# The trial of a system whose initramfs is mkinitcpio's.
. "$ROOT/tests/integration/lib/switch.sh"

# migrate_with_init FILE: a Pi that has tryboot, and that file as /init. Leaves the drive's initramfs in unpacked/.
migrate_with_init() {
    local offset init=$1
    # shellcheck disable=SC2317 # make_distro calls it
    tweak_tree() {
        mkdir -p original/usr/bin
        touch original/{buildconfig,init_functions} original/usr/bin/{sh,blkid,ln,mkdir,modprobe,mount,sleep,umount}
        echo 'HOOKS="udev"' >original/config
        install "$init" original/init
        (cd original && find . | cpio --quiet -o -H newc | gzip) | tee original.gz >tree/boot/initramfs8
    }
    set_up rpi4 raspios_bookworm
    start_from "$card"
    migrate
    assert_json '.switch.trial == "initramfs"'
    assert_equal "$(armed_tryboot)" 0 "the tryboot flag"
    cp -a original unpacked
    offset=$((($(stat -c %s original.gz) + 3) / 4 * 4))
    read_file "$drive" 1 /initramfs8 | tail -c +$((offset + 1)) | cpio --quiet -idu -D unpacked
}

test_a_copy_of_systemd_as_init_is_wrapped() {
    migrate_with_init /usr/bin/env
    cmp unpacked/init.original /usr/bin/env
    assert_equal "$(tail -n 1 unpacked/init)" 'exec /init.original "$@"'
    cmp unpacked/config original/config
}

# after_hook COMMANDS: runs them in the shell that has read the hook, as mkinitcpio's init has.
after_hook() {
    sed "s| /bootshift/| unpacked/bootshift/|; s|/tmp/cmdline|cmdline|g" unpacked/hooks/bootshift >hook
    dash -c "launch_interactive_shell() { echo shell; }; reboot() { echo reset; }; sleep() { :; }; . ./hook; $1"
}

test_the_shell_init_checks_the_card_and_resets_on_trial() {
    echo '#!/usr/bin/ash' >script
    migrate_with_init script
    cmp unpacked/init script
    assert_equal "$(dash -c '. unpacked/config && echo "$HOOKS"')" 'udev bootshift' "the hooks"

    echo root=PARTUUID=drive >cmdline
    assert_equal "$(after_hook 'bootshift_use_root PARTUUID=card; echo "$root"')" PARTUUID=card "the root to mount"
    assert_equal "$(grep ^root= cmdline | tail -n 1)" root=PARTUUID=card "the root to check"
    assert_equal "$(after_hook launch_interactive_shell)" shell
    assert_equal "$(after_hook 'bootshift_reset_on_failure; launch_interactive_shell --exec')" reset
}
