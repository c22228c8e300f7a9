/* mpiexec runs either as the head (head/head.h) or, on other hosts, as an agent (agent/agent.h). link/frame.h
 * defines the protocol between them. */
#include <limits.h>
#include <unistd.h>

#include "mpiexec/agent/agent.h"
#include "mpiexec/allocation/slurm.h"
#include "mpiexec/cli/defaults.h"
#include "mpiexec/cli/options.h"
#include "mpiexec/common/process.h"
#include "mpiexec/head/head.h"
#include "mpiexec/link/keepalive.h"
#include "wire/control_protocol.h"

/* From the variable, or from standard input if that is NULL. From malloc. */
static char *read_secret(const char *variable)
{
    char line[256];
    const char *found = variable ? getenv(variable) : scanf("%255s", line) == 1 ? line : NULL;
    if (!found)
        quit(STATUS_FAILURE, "the agent got no secret in %s; try --ssh ssh",
             variable ? variable : "its input");
    char *secret = format_text("%s", found);
    unsetenv(SECRET_VARIABLE);
    return secret;
}

static char *read_secret_from_srun(void)
{
    const char *name = getenv("SLURMD_NODENAME");
    if (!name)
        quit(STATUS_FAILURE, "srun has not given the agent SLURMD_NODENAME; try --ssh ssh");
    char *shared = read_secret(NULL);
    char *secret = agent_group_secret_for(shared, name);
    free(shared);
    return secret;
}

/* `source` is the secret's variable, SLURM_AGENT_MARK or NULL. */
static void call_back(const char *invitation, const char *source)
{
    bool is_in_step = source && strcmp(source, SLURM_AGENT_MARK) == 0;
    char *secret = is_in_step ? read_secret_from_srun() : read_secret(source);
    if (is_in_step)
        slurm_forget_step();
    agent_call_back(invitation, secret);
    free(secret);
}

/* After the version come no arguments, or those of call_back. */
static int run_remote_agent(int argc, char **argv)
{
    const char *version = argv[1] + strlen(AGENT_OPTION "=");
    int number;
    if (!parse_integer(version, AGENT_VERSION, AGENT_VERSION, &number))
        quit(STATUS_FAILURE,
             "this host's Dunlin speaks version %d of the launch protocol, not %s; install the same on all "
             "hosts",
             AGENT_VERSION, version);
    if (argc > 2)
        call_back(argv[2], argv[3]);
    else
        agent_run(STDIN_FILENO, STDOUT_FILENO, true);
    return 0;
}

/* The MPI operator's host file names the launcher's pod with a domain, and it need not run sshd. */
static void find_own_pod(struct options *options)
{
    const struct host_entry *own = host_list_find(&options->hosts, options->own_name);
    if (own) {
        free(options->own_name);
        options->own_name = copy_unless_empty(own->name);
    }
}

static void meet_other_pods(struct options *options)
{
    bool names_hosts = options->hosts.entries != options->allocation.hosts.entries;
    rendezvous_meet(&options->rendezvous, options->start_timeout, options->own_name, &options->allocation);
    if (!names_hosts)
        options->hosts = options->allocation.hosts;
}

int main(int argc, char **argv)
{
    static struct options options;
    static struct job_spec spec;
    bool is_remote = argc >= 2 && starts_with(argv[1], AGENT_OPTION "=");
    process_prepare(is_remote);
    if (is_remote)
        return run_remote_agent(argc, argv);
    int seconds;
    if (argc == 4 && strcmp(argv[1], PROBE_OPTION) == 0 && parse_integer(argv[3], 1, INT_MAX, &seconds))
        return keepalive_probe(argv[2], seconds) ? 0 : PROBE_UNANSWERED;
    bool adopts = argc == 3 && strcmp(argv[1], CONTROL_ADOPT_OPTION) == 0 &&
                  parse_integer(argv[2], 1, INT_MAX, &options.adopted_job_size);
    if (adopts)
        options_read_variables(&options, &spec);
    else
        options_parse(argv + (argc > 0), &options, &spec);
    defaults_read(&options, &spec);
    if (options.rendezvous.host)
        meet_other_pods(&options);
    else if (allocation_is_kubernetes())
        find_own_pod(&options);
    int status = head_run(&options, &spec);
    rendezvous_finish(status);
    return status;
}
