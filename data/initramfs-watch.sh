# shellcheck shell=sh
# Added by bootshift: resets a board whose trial boot hangs.

# bootshift_watch SECONDS KEY: presses that SysRq key then, unless the first good boot has written to the watch file.
# The initramfs is gone by that time, so it keeps both files open and needs no program after the sleep.
bootshift_watch() {
    (
        # systemd sends these as it leaves the initramfs, and again at shutdown, when it waits 90 s for an answer.
        trap '' TERM HUP
        sleep "$1" &
        trap 'if read -r _ <&4; then kill -KILL $!; exit; fi' TERM
        until wait $!; do kill -0 $! || break; done
        read -r _ <&4 || echo "$2" >&3
    ) 3>/proc/sysrq-trigger 4</run/bootshift/watch </dev/null >/dev/null 2>&1 &
}

bootshift_start_watching() {
    bootshift_watch 355 u
    bootshift_watch 360 b
}

