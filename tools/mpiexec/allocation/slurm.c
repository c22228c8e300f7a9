/* Slurm. In a heterogeneous job each component has its own variables, and srun must be told the component. */
#include "mpiexec/allocation/slurm.h"

#include "mpiexec/common/text.h"

enum { COMPONENT_LIMIT = 1024, NO_COMPONENT = -1 };

/* The shell that salloc starts on a host is a step too, but it has a number beyond these, and the whole host.
 */
static bool is_in_step(void)
{
    const char *step = allocation_variable("SLURM_STEP_ID");
    return step && parse_integer(step, 0, INT32_MAX, &(int){0}) && allocation_variable("SLURM_STEP_NODELIST");
}

static bool is_one(const char *variable)
{
    const char *value = allocation_variable(variable);
    return value && strcmp(value, "1") == 0;
}

/* Within a step of several tasks SLURM_TASKS_PER_NODE is about the step's hosts, unless srun had
 * --preserve-env. */
static bool describes_step(void)
{
    const char *tasks = allocation_variable("SLURM_TASKS_PER_NODE");
    const char *own = allocation_variable("SLURM_STEP_TASKS_PER_NODE");
    return is_in_step() && tasks && own && strcmp(tasks, own) == 0 && strcmp(own, "1") != 0;
}

static char *read_component(struct host_list *hosts, int component)
{
    char *suffix =
        component == NO_COMPONENT ? format_text("%s", "") : format_text("_HET_GROUP_%d", component);
    bool is_step = component == NO_COMPONENT && describes_step();
    char *nodes = format_text("SLURM_%s_NODELIST%s", is_step ? "STEP" : "JOB", suffix);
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

static int count_in(const char *variable)
{
    const char *value = allocation_variable(variable);
    int count;
    return value && parse_integer(value, 1, INT32_MAX, &count) ? count : 1;
}

/* A step of one task has overwritten the job's numbers of tasks, so they are worked out from its CPUs. */
static char *restore_job_slots(struct host_list *hosts, int task_cpus)
{
    struct host_list cpus = {0};
    char *problem = host_list_parse_ranges(&cpus, allocation_variable("SLURM_JOB_NODELIST"),
                                           allocation_variable("SLURM_JOB_CPUS_PER_NODE"));
    if (!problem && (cpus.count > 1 || cpus.entries[0].slots > task_cpus))
        for (int i = 0; i < cpus.count; i++)
            hosts->entries[i].slots =
                (int)maximum(cpus.entries[i].slots / count_in("SLURM_CPUS_PER_TASK"), 1);
    host_list_free(&cpus);
    return problem;
}

static char *read_only_task(struct allocation *allocation)
{
    int cpus = count_in("SLURM_CPUS_ON_NODE");
    char *problem = is_one("SLURM_TASKS_PER_NODE") ? restore_job_slots(&allocation->hosts, cpus) : NULL;
    if (problem || allocation_variable("SLURM_PTY_PORT"))
        return problem;
    allocation->task_cpus = cpus;
    return host_list_parse_ranges(&allocation->task_hosts, allocation_variable("SLURM_STEP_NODELIST"), NULL);
}

/* A task has only its own CPUs and GPUs, which are too few where the host has several slots. */
static const struct host_entry *find_confined_host(const struct host_list *hosts)
{
    const char *name = allocation_variable("SLURMD_NODENAME");
    const struct host_entry *own = name && is_in_step() ? host_list_find(hosts, name) : NULL;
    return own && own->slots > 1 ? own : NULL;
}

/* A login that pam_slurm_adopt has put into a job has the job's id, but no hosts. */
static char *read_slurm(struct allocation *allocation)
{
    const char *size = allocation_variable("SLURM_HET_SIZE");
    if (!allocation_variable("SLURM_JOB_ID") || (!size && !allocation_variable("SLURM_JOB_NODELIST")))
        return NULL;
    allocation->launcher = allocation_find_program("srun", NULL);
    int count = 0;
    if (size && !parse_integer(size, 1, COMPONENT_LIMIT, &count))
        return format_text("SLURM_HET_SIZE is \"%s\", which is not a number of components", size);
    char *problem = size ? NULL : read_component(&allocation->hosts, NO_COMPONENT);
    for (int component = 0; component < count && !problem; component++)
        problem = read_component(&allocation->hosts, component);
    if (!problem && !size && is_in_step() && is_one("SLURM_STEP_TASKS_PER_NODE"))
        problem = read_only_task(allocation);
    allocation->confined_host = find_confined_host(&allocation->hosts);
    return problem;
}

/* A step that names no GPUs inherits the job's request, and with one task on a host it would get one task's.
 * Steps ignore the number in --gpus-per-socket, and get all that the job has on each host. */
static void add_arguments(struct words *command, const struct host_entry *host)
{
    split_line("--ntasks-per-node=1 --overlap --whole --mem=0 --cpu-bind=none --mpi=none --no-kill "
               "--kill-on-bad-exit=0 --wait=0 --input=all --export=ALL --quiet",
               command);
    bool is_heterogeneous = allocation_variable("SLURM_HET_SIZE");
    if (slurm_counts_gpus_by_step(is_heterogeneous ? host->scheduler_index : NO_COMPONENT))
        split_line("--gpus-per-socket=1 --gpu-bind=none", command);
    if (is_heterogeneous)
        words_take(command, format_text("--het-group=%d", host->scheduler_index));
}

const struct scheduler slurm_scheduler = {
    .name = "Slurm",
    .read = read_slurm,
    .add_arguments = add_arguments,
    .group_launcher = &slurm_steps,
    .provides_environment = true,
    .add_variables = slurm_add_job_variables,
    .takes_any_host = true,
};
