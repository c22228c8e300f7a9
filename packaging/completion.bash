# Completion for dunlin, mpiexec and mpirun. Commands and options come from the programs' own help.

_dunlin_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

_dunlin_offer_options() {
    _dunlin_offer -W "$("$@" --help 2>/dev/null | grep -oE '^ ( -[^ ]+)+')"
}

_dunlin() {
    if ((COMP_CWORD == 1)) || [[ $3 == help ]]; then
        _dunlin_offer -W "$("$1" help 2>/dev/null | awk '/^  [a-z]/ { print $1 }')"
    elif [[ $2 == -* ]]; then
        _dunlin_offer_options "$1" "${COMP_WORDS[1]}"
    elif [[ $3 == status ]]; then
        _dunlin_offer -W "$("$1" ps 2>/dev/null | awk '$1 ~ /^[0-9]+$/ { print $1 }')"
    elif [[ $3 == doctor || $3 == --hosts ]]; then
        _dunlin_offer -A hostname
    elif [[ $3 == env ]]; then
        _dunlin_offer -W 'mpich openmpi standard'
    fi
}

_dunlin_mpiexec() {
    local levels='hwthread core l1cache l2cache l3cache numa socket'
    case ${3/#--/-} in
    -abi) _dunlin_offer -W 'mpich openmpi standard none' ;;
    -bind-to) _dunlin_offer -W "none $levels" ;;
    -map-by | -rank-by) _dunlin_offer -W "node slot $levels" ;;
    -launcher | -bootstrap) _dunlin_offer -W 'ssh rsh fork slurm pbs lsf sge' ;;
    -with-ft) _dunlin_offer -W 'ulfm no' ;;
    -iface) _dunlin_offer -W "$(ls /sys/class/net 2>/dev/null)" ;;
    -host | -hosts | -H) _dunlin_offer -A hostname ;;
    -wdir | -wd | -gwdir | -path | -gpath | -prefix) _dunlin_offer -d ;;
    -x | -env | -genv) _dunlin_offer -e ;;
    *)
        if [[ $2 == -* ]]; then
            _dunlin_offer_options "$1"
        elif [[ $3 =~ ^([0-9]+|:)$ || $COMP_CWORD == 1 ]] && [[ $2 && $2 != */* ]]; then
            _dunlin_offer -c
        fi
        ;;
    esac
}

complete -F _dunlin dunlin
complete -o default -F _dunlin_mpiexec mpiexec mpirun
