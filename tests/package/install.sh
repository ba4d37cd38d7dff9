# shellcheck shell=bash
# make install, and the manual page and completions against the program's own help.

install_here() {
    "$ROOT/scripts/cross-build" amd64
    make -sC "$ROOT" install BUILD=build/cross/amd64 DESTDIR="$WORK/staging area" PREFIX=/opt/tools
    PREFIX="$WORK/staging area/opt/tools"
    PATH=$PREFIX/sbin:$PATH
}

command_names() { sed -n 's/^const struct command command_\([a-z_]*\) .*/\1/p' "$ROOT"/src/cli/commands/*.c | tr _ - | sort; }
options_of() { command bootshift "$@" --help | grep -oP '^ {2}(-., | {4})\K--[a-z-]+' | sort; }

test_install_and_uninstall() {
    install_here
    assert_equal "$(cd "$PREFIX" && find . -type f -printf '%m %P\n' | sort)" "644 lib/systemd/system/bootshift-first-boot.service
644 share/bash-completion/completions/bootshift
644 share/man/man8/bootshift.8
644 share/zsh/site-functions/_bootshift
755 sbin/bootshift"
    grep -qx 'ExecStart="/opt/tools/sbin/bootshift" verify --first-boot' "$PREFIX"/lib/systemd/system/*.service
    make -sC "$ROOT" uninstall DESTDIR="$WORK/staging area" PREFIX=/opt/tools
    assert_equal "$(find "staging area" -type f)" "" "what is left"
}

test_manual_names_every_command_and_option() {
    local page name common section
    install_here
    MANWIDTH=2000 expect 0 man --warnings -l "$PREFIX/share/man/man8/bootshift.8"
    assert_equal "$(<err)" "" "groff's warnings"
    page=$(<out)
    common=$(options_of)
    assert_equal "$(sed -n '/^OPTIONS/,/^[A-Z]/p' <<<"$page" | grep -oP '^ {7}(-., )?\K--[a-z-]+' | sort)" "$common"
    for name in $(command_names); do
        section=$(sed -nE "/^   $name( |$)/,/^ {0,3}[[:alpha:]]/p" <<<"$page")
        [ -n "$section" ] || fail "the manual has no section on $name"
        assert_equal "$({ grep -oP '^ {7}(-., )?\K--[a-z-]+' <<<"$section" || true; echo "$common"; } | sort)" \
            "$(options_of "$name")" "the options of $name"
    done
}

# bash_offers WORD...: the last one is being completed.
bash_offers() {
    COMP_WORDS=(bootshift "$@") COMP_CWORD=$#
    # shellcheck source=/dev/null
    . "$PREFIX/share/bash-completion/completions/bootshift"
    (set +e && _bootshift "$PREFIX/sbin/bootshift" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf '%s\n' "${COMPREPLY[@]}" | sort)
}

test_bash_completion() {
    local name
    install_here
    assert_equal "$(bash_offers '')" "$(command_names)"
    for name in $(command_names); do
        assert_equal "$(bash_offers -v "$name" --)" "$(options_of "$name")"
    done
    assert_equal "$(bash_offers migrate --mode r)" root-only
    assert_equal "$(bash_offers status --board odroid-x)" odroid-xu4
    assert_equal "$(bash_offers clone '')" "" "words in place of paths"
}

# zsh_completes LINE: types it and a tab into a real shell, and prints the line that results.
zsh_completes() {
    # shellcheck disable=SC2016 # zsh expands it
    DIRECTORY=$PREFIX/share/zsh/site-functions timeout 60 zsh -fc '
        zmodload zsh/zpty
        zpty shell zsh -fi
        zpty -w shell "fpath+=(\$DIRECTORY); autoload compinit; compinit -uD; show() { print -r -- \$BUFFER >line; exit; }"
        zpty -w shell "zle -N show; bindkey ^T show; print READY\$?"
        zpty -r shell seen "*READY0*"
        zpty -wn shell "$1"$'\''\t\C-t'\''
        while zpty -r shell seen; do :; done' zsh "$1"
    sed 's/ *$//' line
}

test_zsh_completion() {
    install_here
    assert_equal "$(zsh_completes 'bootshift mig')" "bootshift migrate"
    assert_equal "$(zsh_completes 'bootshift migrate --no-b')" "bootshift migrate --no-bench"
    assert_equal "$(zsh_completes 'bootshift migrate --mode r')" "bootshift migrate --mode root-only"
    assert_equal "$(zsh_completes 'bootshift status --board odroid-x')" "bootshift status --board odroid-xu4"
    assert_equal "$(zsh_completes 'bootshift wipe /dev/nul')" "bootshift wipe /dev/null"
}

test_manual_names_every_guard() {
    assert_equal "$(sed -n '/^.SH GUARDS/,/^.SH/{s/\\//g; s/^\.B //p}' "$ROOT/man/bootshift.8")" \
        "$(guards_in_source)"
}
