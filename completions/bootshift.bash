# shellcheck shell=bash
# Completion for bootshift(8). Commands and options are read from the program's own help.

# Prints "--option PLACEHOLDER" for each option of a command, or of every command.
_bootshift_options() {
    "$@" --help 2>/dev/null | sed -nE 's/^  (-[[:alpha:]],|   ) (--[a-z-]+)( [^ ]+)?.*/\2\3/p'
}

_bootshift() {
    local program=$1 current=$2 previous=$3 commands command='' word options placeholder words=''
    commands=$("$program" --help 2>/dev/null | sed -nE '/^Commands:/,/^$/s/^  ([a-z-]+) .*/\1/p')
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $'\n'$commands$'\n' != *$'\n'"$word"$'\n'* ]] || { command=$word && break; }
    done
    options=$(_bootshift_options "$program" ${command:+"$command"})
    placeholder=$(awk -v option="$previous" '$1 == option { print $2 }' <<<"$options")

    if [[ $previous == --board ]]; then
        words=$("$program" boards 2>/dev/null | sed -nE 's/^([a-z0-9][a-z0-9-]*)  .*/\1/p')
    elif [[ $previous == --mode ]]; then
        words='full root-only'
    elif [[ $previous == --fallback ]]; then
        words='normal ssh-only'
    elif [[ $previous == --unlock ]]; then
        words='console ssh card'
    elif [[ $previous == --every ]]; then
        words='daily weekly off'
    elif [[ $placeholder ]]; then
        words=
    elif [[ $current == -* ]]; then
        words=$(cut -d' ' -f1 <<<"$options")
    elif [[ ! $command ]]; then
        words=$commands
    fi
    # With no words, the shell completes a path: a disk, an image or a file.
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _bootshift bootshift
