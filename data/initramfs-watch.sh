# shellcheck shell=sh
# Added by bootshift: resets a board whose trial boot hangs.

# bootshift_watch SECONDS KEY: presses that SysRq key then, unless the first good boot has called it off.
# The initramfs is gone by that time, so it keeps both files open and needs no program after the sleep.
bootshift_watch() {
    (
        trap '' TERM HUP # systemd sends them as it leaves the initramfs
        sleep "$1"
        read -r bootshift_state <&4
        [ "$bootshift_state" = off ] || echo "$2" >&3
    ) 3>/proc/sysrq-trigger 4</run/bootshift/watch </dev/null >/dev/null 2>&1 &
}

bootshift_start_watching() {
    bootshift_watch 355 u
    bootshift_watch 360 b
}

