/* mpiexec runs either as the head (head/head.h) or, on other hosts, as an agent (agent/agent.h). link/frame.h
 * defines the protocol between them. */
#include <limits.h>
#include <unistd.h>

#include "mpiexec/agent/agent.h"
#include "mpiexec/cli/defaults.h"
#include "mpiexec/cli/options.h"
#include "mpiexec/common/process.h"
#include "mpiexec/head/head.h"
#include "mpiexec/link/keepalive.h"
#include "wire/control_protocol.h"

/* After the version come no arguments, or those of agent_call_back. */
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
        agent_call_back(argv[2], argv[3]);
    else
        agent_run(STDIN_FILENO, STDOUT_FILENO, true);
    return 0;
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
    return head_run(&options, &spec);
}
