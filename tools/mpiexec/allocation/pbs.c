/* PBS Professional, OpenPBS and Torque. The node file has a line for each slot, and lies on the first host.
 *
 * pbs_tmrsh, which Torque lacks, finds a host by its spelling in that file. It runs no shell, and passes on
 * neither the standard streams nor any variable, but every task of the job has the job's cookie.
 */
#include "mpiexec/allocation/allocation.h"

#define COOKIE_VARIABLE "PBS_JOBCOOKIE"

static char *read_pbs(struct allocation *allocation)
{
    if (!allocation_variable("PBS_NODEFILE"))
        return NULL;
    if (allocation_variable(COOKIE_VARIABLE))
        allocation->launcher = allocation_find_program("pbs_tmrsh", NULL);
    return allocation_read_file(&allocation->hosts, "PBS_NODEFILE", host_list_parse_line);
}

static void add_arguments(struct words *command, const struct host_entry *host)
{
    words_add(command, host->name);
}

const struct scheduler pbs_scheduler = {
    .name = "PBS",
    .read = read_pbs,
    .add_arguments = add_arguments,
    .secret_variable = COOKIE_VARIABLE,
    .variable_prefix = "PBS_",
};
