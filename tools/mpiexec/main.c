/* mpiexec runs as the head (head.h) or, on other hosts, as an agent (agent.h). frame.h has their protocol. */
#include <limits.h>
#include <unistd.h>

#include "agent.h"
#include "boot/control.h"
#include "head.h"
#include "options.h"
#include "process.h"
#include "surroundings.h"

static int run_remote_agent(const char *version)
{
    int number;
    if (!parse_integer(version, CONTROL_VERSION, CONTROL_VERSION, &number))
        quit(STATUS_FAILURE,
             "this host's Dunlin speaks version %d of the launch protocol, not %s; install the same on all "
             "hosts",
             CONTROL_VERSION, version);
    agent_run(STDIN_FILENO, STDOUT_FILENO, true);
    return 0;
}

int main(int argc, char **argv)
{
    static struct options options = {.binding = {.ranks_per_object = 1, .width = 1}};
    static struct plan plan;
    bool is_remote = argc == 2 && starts_with(argv[1], AGENT_OPTION "=");
    process_prepare(is_remote);
    if (is_remote)
        return run_remote_agent(argv[1] + strlen(AGENT_OPTION "="));
    bool adopts = argc == 3 && strcmp(argv[1], CONTROL_ADOPT_OPTION) == 0 &&
                  parse_integer(argv[2], 1, INT_MAX, &options.adopted_job_size);
    if (!adopts)
        options_parse(argv + (argc > 0), &options, &plan);
    surroundings_read(&options, &plan);
    return head_run(&options, &plan);
}
