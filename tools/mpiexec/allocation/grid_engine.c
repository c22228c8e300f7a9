/* Grid Engine and its descendants. A line of PE_HOSTFILE is a host, its slots, a queue and a binding; a host
 * has a line for each of its queues.
 *
 * qrsh can hang when much data flows through it both ways, so agents call back. The variables that it passes
 * on end up in a file that all users can read, so the secret goes through standard input.
 */
#include "mpiexec/allocation/allocation.h"

static char *parse_line(struct host_list *hosts, char *line)
{
    char *rest = NULL;
    const char *name = strtok_r(line, BLANKS, &rest);
    return name ? host_list_add(hosts, name, strtok_r(NULL, BLANKS, &rest)) : NULL;
}

/* qrsh -inherit is refused if the parallel environment does not have control_slaves. */
static bool refuses_tasks(void)
{
    char *answer =
        allocation_query("qconf -sp \"$PE\" 2>/dev/null </dev/null | grep -i '^control_slaves *false'");
    bool refuses = answer;
    free(answer);
    return refuses;
}

static char *read_grid_engine(struct allocation *allocation)
{
    if (!allocation_variable("PE_HOSTFILE"))
        return NULL;
    char *problem = allocation_read_file(&allocation->hosts, "PE_HOSTFILE", parse_line);
    if (allocation->hosts.count > 1 && allocation_variable("SGE_JOB_SPOOL_DIR") && !refuses_tasks())
        allocation->launcher = allocation_find_program("qrsh", allocation_variable("SGE_BINARY_PATH"));
    return problem;
}

static void add_arguments(struct words *command, const struct host_entry *host)
{
    words_add(command, "-inherit");
    words_add(command, "-noshell");
    words_add(command, host->name);
}

const struct scheduler grid_engine_scheduler = {
    .name = "Grid Engine",
    .read = read_grid_engine,
    .add_arguments = add_arguments,
    .variable_prefix = "SGE_",
};
