#compdef bootshift
# Completion for bootshift(8). Commands and options are read from the program's own help.

local program=$words[1] line word command action
local -a names specs match mbegin mend

_bootshift_boards() {
    compadd "$@" -- ${(M)${${(f)"$(_call_program boards $program boards)"}%% *}:#[a-z0-9]*}
}

for line in ${(f)"$(_call_program commands $program --help)"}; do
    [[ $line =~ '^  ([a-z-]+) +(.*)' ]] && names+=("$match[1]:$match[2]")
done
for word in $words[2,CURRENT-1]; do
    [[ -n $names[(r)${(b)word}:*] ]] && command=$word && break
done

for line in ${(f)"$(_call_program options $program $command --help)"}; do
    [[ $line =~ '^  (-[[:alpha:]],|   ) (--[a-z-]+)( ([^ ]+))? +(.*)' ]] || continue
    case $match[2]:$match[4] in
    *:) action= ;;
    --board:*) action=:board:_bootshift_boards ;;
    --mode:*) action=':mode:(full root-only)' ;;
    --unlock:*) action=':unlock:(console ssh card)' ;;
    --fallback:*) action=':fallback:(normal ssh-only)' ;;
    --every:*) action=':interval:(daily weekly off)' ;;
    *:DIR) action=':directory:_directories' ;;
    *) action=":$match[4]:_files" ;;
    esac
    specs+=("*$match[2]${action:+=}[${match[5]//[\[\]:]/ }]$action")
done

_arguments $specs '1: :{_describe command names}' '*:disk or file:_files'
