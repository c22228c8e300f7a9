#compdef dunlin mpiexec mpirun
# Commands and options come from the programs' own help.

_dunlin_options() {
    local line name
    local -a options
    for line in ${(M)${(f)"$("$@" --help 2>/dev/null)"}:#  -*}; do
        for name in ${(M)${=${${line#  }%%  *}}:#-*}; do
            options+=("$name:${line##*  }")
        done
    done
    _describe option options
}

_dunlin_command() {
    local line
    local -a commands_here
    if ((CURRENT == 2)); then
        for line in ${(M)${(f)"$($words[1] help 2>/dev/null)"}:#  [a-z]*}; do
            commands_here+=("${${=line}[1]}:${${=line}[2,-1]}")
        done
        _describe command commands_here
    elif [[ $PREFIX == -* ]]; then
        _dunlin_options $words[1] $words[2]
    else
        case $words[2] in
        doctor) _alternative hosts:host:_hosts files:file:_files ;;
        env) compadd mpich openmpi standard ;;
        status) compadd -- $($words[1] ps 2>/dev/null | awk '$1 ~ /^[0-9]+$/ { print $1 }') ;;
        help) compadd -- $($words[1] help 2>/dev/null | awk '/^  [a-z]/ { print $1 }') ;;
        esac
    fi
}

_dunlin_mpiexec() {
    local -a levels=(hwthread core l1cache l2cache l3cache numa socket)
    case ${${words[CURRENT - 1]/#--/-}} in
    -abi) compadd mpich openmpi standard none ;;
    -bind-to) compadd none $levels ;;
    -map-by | -rank-by) compadd node slot $levels ;;
    -launcher | -bootstrap) compadd ssh rsh fork slurm pbs lsf sge ;;
    -with-ft) compadd ulfm no ;;
    -iface) _net_interfaces ;;
    -host | -hosts | -H) _hosts ;;
    -wdir | -wd | -gwdir | -path | -gpath | -prefix) _directories ;;
    -x | -env | -genv) _parameters -g '*export*' ;;
    *)
        if [[ $PREFIX == -* ]]; then
            _dunlin_options $words[1]
        elif [[ $words[CURRENT-1] == (<->|:) || $CURRENT == 2 ]]; then
            _command_names -e
        else
            _files
        fi
        ;;
    esac
}

if [[ $service == dunlin ]]; then
    _dunlin_command
else
    _dunlin_mpiexec
fi
