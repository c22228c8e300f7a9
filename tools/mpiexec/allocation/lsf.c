/* IBM Spectrum LSF. LSB_MCPU_HOSTS has pairs of a host and its slots. The file LSB_DJOB_HOSTFILE and the
 * variable LSB_HOSTS name a host once for each slot; LSF leaves the latter out of large jobs.
 */
#include "mpiexec/allocation/allocation.h"

static char *read_variable(struct host_list *hosts, const char *variable, bool has_slots)
{
    char *text = format_text("%s", allocation_variable(variable));
    char *problem = NULL;
    char *rest = NULL;
    for (char *name = strtok_r(text, BLANKS, &rest); name && !problem; name = strtok_r(NULL, BLANKS, &rest))
        problem = host_list_add(hosts, name, has_slots ? strtok_r(NULL, BLANKS, &rest) : "1");
    free(text);
    return explain(problem || hosts->count > 0 ? problem : format_text("it names no host"), "%s", variable);
}

static char *read_hosts(struct host_list *hosts)
{
    if (allocation_variable("LSB_MCPU_HOSTS"))
        return read_variable(hosts, "LSB_MCPU_HOSTS", true);
    if (allocation_variable("LSB_DJOB_HOSTFILE"))
        return allocation_read_file(hosts, "LSB_DJOB_HOSTFILE", host_list_parse_line);
    if (allocation_variable("LSB_HOSTS"))
        return read_variable(hosts, "LSB_HOSTS", false);
    return format_text("LSB_JOBID is set, but none of LSB_MCPU_HOSTS, LSB_DJOB_HOSTFILE and LSB_HOSTS");
}

/* Under IBM's Cluster System Management (CSM) the script runs on a launch node, which is listed first with
 * one slot and is not for ranks, and blaunch does not reach the compute nodes. */
static char *read_lsf(struct allocation *allocation)
{
    if (!allocation_variable("LSB_JOBID"))
        return NULL;
    struct host_list *hosts = &allocation->hosts;
    char *problem = read_hosts(hosts);
    if (!allocation_variable("CSM_ALLOCATION_ID"))
        allocation->launcher = allocation_find_program("blaunch", allocation_variable("LSF_BINDIR"));
    else if (hosts->count > 1 && hosts->entries[0].slots == 1)
        host_list_remove_first(hosts);
    return problem;
}

static void add_arguments(struct words *command, const struct host_entry *host)
{
    words_add(command, "-n");
    words_add(command, "-no-shell");
    words_add(command, host->name);
}

const struct scheduler lsf_scheduler = {
    .name = "LSF",
    .read = read_lsf,
    .add_arguments = add_arguments,
    .secret_variable = SECRET_VARIABLE,
    .variable_prefix = "LS", /* LSB_, LSF_ and LS_ */
};
