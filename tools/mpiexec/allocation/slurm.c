/* Slurm. In a heterogeneous job each component has its own variables, and srun must be told the component. */
#include "mpiexec/allocation/allocation.h"
#include "mpiexec/common/text.h"

enum { COMPONENT_LIMIT = 1024, NO_COMPONENT = -1 };

static char *read_component(struct host_list *hosts, int component)
{
    char *suffix =
        component == NO_COMPONENT ? format_text("%s", "") : format_text("_HET_GROUP_%d", component);
    char *nodes = format_text("SLURM_JOB_NODELIST%s", suffix);
    char *tasks = format_text("SLURM_TASKS_PER_NODE%s", suffix);
    int first = hosts->count;
    char *problem = allocation_variable(nodes) ? host_list_parse_ranges(hosts, allocation_variable(nodes),
                                                                        allocation_variable(tasks))
                                               : format_text("%s is not set", nodes);
    for (int index = first; index < hosts->count; index++)
        hosts->entries[index].scheduler_index = component;
    free(suffix);
    free(nodes);
    free(tasks);
    return problem;
}

/* A login that pam_slurm_adopt has put into a job has the job's id, but no hosts. */
static char *read_slurm(struct allocation *allocation)
{
    const char *size = allocation_variable("SLURM_HET_SIZE");
    if (!allocation_variable("SLURM_JOB_ID") || (!size && !allocation_variable("SLURM_JOB_NODELIST")))
        return NULL;
    allocation->launcher = allocation_find_program("srun", NULL);
    if (!size)
        return read_component(&allocation->hosts, NO_COMPONENT);
    int count;
    if (!parse_integer(size, 1, COMPONENT_LIMIT, &count))
        return format_text("SLURM_HET_SIZE is \"%s\", which is not a number of components", size);
    char *problem = NULL;
    for (int component = 0; component < count && !problem; component++)
        problem = read_component(&allocation->hosts, component);
    return problem;
}

static void add_arguments(struct words *command, const struct host_entry *host)
{
    split_line("--nodes=1 --ntasks=1 --ntasks-per-node=1 --overlap --whole --cpu-bind=none --mpi=none "
               "--unbuffered --input=all --export=ALL --quiet",
               command);
    if (allocation_variable("SLURM_HET_SIZE"))
        words_take(command, format_text("--het-group=%d", host->scheduler_index));
    words_take(command, format_text("--nodelist=%s", host->name));
}

const struct scheduler slurm_scheduler = {
    .name = "Slurm",
    .read = read_slurm,
    .add_arguments = add_arguments,
    .carries_streams = true,
    .takes_any_host = true,
};
