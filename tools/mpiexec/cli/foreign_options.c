/* The options and variables of Open MPI's, Hydra's and Intel MPI's launchers that mpiexec does not act on.
 * Each is ignored because it cannot matter here, or is refused with what to use instead. docs/migrating.md
 * lists them, and the help does not. */
#include "mpiexec/cli/parameters.h"

#define FOR_DEBUGGERS "start a debugger as the program, as in mpiexec -n 2 xterm -e gdb ./program"
#define FOR_FAILURES "to let the other ranks go on when one dies, use --with-ft ulfm"
#define FOR_RESTARTS "let the program write checkpoints, and the job script start it again"
#define FOR_SERVERS "mpiexec starts its own agents for each job; leave it out"
#define FOR_NAMES                                                                                            \
    "names are published without a server to jobs that share a host; give others the port's name"
#define FOR_WRAPPERS "put the tool's command before the program, with colons between ranks that differ"
#define FOR_AGENTS "name Dunlin's folder on the other hosts with --prefix"
#define FOR_PROFILES "use --profile, or --trace FILE"

/* The value has a word for each one that follows the option. */
static void ignore(struct parser *parser)
{
    for (const char *word = parser->known->value; *word; word += strspn(word, " ")) {
        take_value(parser);
        word += strcspn(word, " ");
    }
}

static _Noreturn void refuse_with(const struct parser *parser, const char *advice)
{
    quit(STATUS_USAGE, "%s is not supported; %s", parser->typed, advice);
}

static void refuse(struct parser *parser)
{
    refuse_with(parser, parser->known->help);
}

/* clang-format off */
#define IGNORED(names, value) {names, value, ignore, NULL, NULL}
#define REFUSED(names, advice) {names, "any value", refuse, advice, NULL}
/* clang-format on */

static const struct known_option known[] = {
    /* mpiexec does this anyway. */
    IGNORED("--allow-run-as-root --noprefix --no-app-prefix --get-stack-traces --report-state-on-timeout "
            "--disable-recovery --novm --do-not-resolve --hetero-nodes --hetero-apps "
            "--leave-session-attached -enable-auto-cleanup -disable-hostname-propagation "
            "-enable-hostname-propagation -noconf --fwd-environment",
            ""),
    /* Dunlin finds the fabric by itself. */
    IGNORED("-IB -ib -RDMA -rdma -DAPL -dapl -OFI -ofi -PSM -psm -PSM2 -psm2 -TMI -tmi", ""),
    /* These make a launcher say more, or less, about itself. */
    IGNORED("--verbose -v --quiet -q -d -debug --debug-devel --debug-daemons --debug-daemons-file "
            "--show-progress --no-ready-msg -silent-abort --no-aggregate-help --parsable --parseable",
            ""),
    /* These tune parts that Dunlin does not have. */
    IGNORED("--use-regexp --fwd-mpirun-port --enable-instant-on-support --set-sid -pmi-port -pmi-aggregate "
            "-pmi-noaggregate -prefork",
            ""),
    IGNORED("-demux -topolib -pmi-connect -localhost --personality --tmpdir --pmix-prefix --app-pmix-prefix "
            "--cartofile -cf --gpu-support",
            "VALUE"),

    REFUSED(
        "--debugger -tv -tva -gdb -gdb-args -gdba -idb --xterm --stop-on-exec --stop-in-init --stop-in-app",
        FOR_DEBUGGERS),
    REFUSED("-disable-auto-cleanup -dac --enable-recovery --continuous", FOR_FAILURES),
    REFUSED("--max-restarts -ckpointlib -ckpoint-prefix -ckpoint-interval -ckpoint-num", FOR_RESTARTS),
    REFUSED("--dvm --hnp --terminate --system-server --report-uri --keepalive --singleton", FOR_SERVERS),
    REFUSED("--ompi-server -nameserver", FOR_NAMES),
    REFUSED("-gtool -gtoolfile --exec-agent", FOR_WRAPPERS),
    REFUSED("-aps -mps -trace-pt2pt -trace-collectives -trace-imbalance -use-app-topology", FOR_PROFILES),
    REFUSED("--report-events --output-proctable", "`dunlin status` shows the ranks of a running job"),
    REFUSED("--report-child-jobs-separately", "let the spawned program exit with 0"),
    REFUSED("-print-all-exitcodes",
            "mpiexec names the first failure; for each rank's, run sh -c './program; echo $?'"),
    REFUSED("-gpu-subdevs-per-proc", "use --gpu-bind closest, or -gpus-per-proc"),
    REFUSED("-output-from", "write each rank's output to a file of its own with -outfile-pattern"),
    REFUSED("-prot --display-comm --display-comm-finalize",
            "`dunlin doctor` shows the transport between each pair of hosts"),
    REFUSED("--preload-binary --preload-files",
            "put the files on a shared file system, or copy them with sbcast or scp"),
    REFUSED("--set-cwd-to-session-dir", "name a folder with -wdir"),
    REFUSED("--launch-agent -hybrid-hosts", FOR_AGENTS),
    REFUSED("--add-host --add-hostfile --max-vm-size -order-nodes",
            "list the hosts with -host or --hostfile"),
    REFUSED("--spawn-timeout", "use --timeout, or DUNLIN_LINK_TIMEOUT for hosts that do not answer"),
    REFUSED("--runtime-options --rtos", "use --timeout, --dry-run or --with-ft ulfm"),
    REFUSED("--unset-env", "put env -u NAME before the program"),
    REFUSED("--index-argv-by-rank", "each rank has its number in PMI_RANK"),
    REFUSED("--pset", "tell the programs apart by MPI_APPNUM"),
    REFUSED("--xml --xml-file", "use --tag-output, or --output-filename"),
    REFUSED("-ilp64", "compile the calls to MPI with 32-bit integers, or use the large-count functions"),
};

enum refused_when { ALWAYS, IF_TRUE, IF_FALSE };

static const struct {
    const char *(*find)(struct parser *parser, const char *names);
    const char *names;
    enum refused_when when;
    const char *advice;
} refused_variables[] = {
    {find_mca, "orte_fork_agent prte_fork_agent prte_exec_agent odls_base_exec_agent", ALWAYS, FOR_WRAPPERS},
    {find_mca, "orte_launch_agent prte_launch_agent", ALWAYS, FOR_AGENTS},
    {find_mca, "orte_xterm", ALWAYS, FOR_DEBUGGERS},
    {find_mca, "orte_enable_recovery prte_enable_recovery", IF_TRUE, FOR_FAILURES},
    {find_mca, "orte_abort_on_non_zero_status prte_abort_on_non_zero_status", IF_FALSE, FOR_FAILURES},
    {find_mca, "orte_allowed_exit_without_sync prte_allowed_exit_without_sync", IF_TRUE, "call MPI_Finalize"},
    {find_mca, "plm_rsh_chdir plm_ssh_chdir", ALWAYS, "name a folder with -wdir"},
    {find_variable, "I_MPI_GTOOL", ALWAYS, FOR_WRAPPERS},
    {find_variable, "I_MPI_FAULT_CONTINUE I_MPI_FAULT_NODE_CONTINUE", IF_TRUE, FOR_FAILURES},
    {find_variable, "I_MPI_HYDRA_NAMESERVER", ALWAYS, FOR_NAMES},
    {find_variable, "HYDRA_CKPOINTLIB HYDRA_CKPOINT_INTERVAL", ALWAYS, FOR_RESTARTS},
    {find_variable, "HYDRA_CONFIG_FILE", ALWAYS, "use -configfile"},
};

static void refuse_variables(struct parser *parser)
{
    for (size_t i = 0; i < LENGTH_OF(refused_variables); i++)
        if (refused_variables[i].find(parser, refused_variables[i].names) &&
            (refused_variables[i].when == ALWAYS ||
             take_truth(parser) == (refused_variables[i].when == IF_TRUE)))
            refuse_with(parser, refused_variables[i].advice);
}

const struct option_group foreign_options = {NULL, known, LENGTH_OF(known), refuse_variables};
