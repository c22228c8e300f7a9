/* srun takes most of its options from variables too, and salloc and sbatch set those to describe the job.
 * Each release adds some, so the lists here name what passes, and not what is held back. */
#include <unistd.h>

#include "mpiexec/allocation/slurm.h"
#include "mpiexec/allocation/slurm_gpus.h"

static const char *const slurm_prefixes[] = {"SLURM_", "SLURMD_", "SRUN_", NULL};

/* These lead srun to the job, or apply to a whole host. */
static const char *const for_srun[] = {"SLURM_CONF",
                                       "SLURM_JOB_ID=",
                                       "SLURM_HET_SIZE=",
                                       "SLURM_CLUSTER_NAME=",
                                       "SLURM_WORKING_CLUSTER=",
                                       "SLURM_STEPMGR=",
                                       "SLURM_JWT=",
                                       "SLURM_SACK_",
                                       "SLURM_SPANK_",
                                       "SLURM_CONTAINER",
                                       "SLURM_NETWORK",
                                       "SLURM_GPU_FREQ",
                                       "SLURM_CPU_FREQ_REQ",
                                       "SLURM_ACCTG_FREQ",
                                       "SLURM_PROFILE",
                                       NULL};

/* These describe the host, or name the step that a process is in. */
static const char *const of_host[] = {"SLURMD_NODENAME=",
                                      "SLURM_CONF=",
                                      "SLURM_TOPOLOGY_",
                                      "SLURM_CPUS_ON_NODE=",
                                      "SLURM_GPUS_ON_NODE=",
                                      "SLURM_SHARDS_ON_NODE=",
                                      "SLURM_JOB_GPUS=",
                                      "SLURM_STEP_GPUS=",
                                      "SLURM_STEP_ID=",
                                      "SLURM_STEPID=",
                                      NULL};

/* These describe the task or step that mpiexec runs in. */
static const char *const of_task[] = {
    "SLURM_STEP_",      "SLURM_TASK_PID=", "SLURM_CPU_BIND_", "SLURM_CPU_BIND=quiet,",
    "SLURM_SRUN_COMM_", "SLURM_PTY_",      "SLURM_PMI",       NULL};

static bool has_prefix(const char *assignment, const char *const *prefixes)
{
    while (*prefixes && !starts_with(assignment, *prefixes))
        prefixes++;
    return *prefixes;
}

struct words slurm_environment_for_srun(void)
{
    struct words kept = {0};
    for (char **variable = environ; *variable; variable++)
        if (!has_prefix(*variable, slurm_prefixes) || has_prefix(*variable, for_srun))
            words_add(&kept, *variable);
    return kept;
}

/* Only Slurm's daemon sets some of SLURM_JOB_*, such as the end time. mpiexec's values replace the rest. */
void slurm_forget_step(void)
{
    struct words all = environment_without((const char *const[]){NULL});
    for (int i = 0; i < all.count; i++) {
        char *assignment = all.items[i];
        if (has_prefix(assignment, slurm_prefixes) && !has_prefix(assignment, of_host) &&
            !starts_with(assignment, "SLURM_JOB_"))
            unsetenv(strsep(&assignment, "="));
    }
    words_free(&all);
}

/* In a heterogeneous job a variable without a suffix belongs to the first component. */
static const char *value_in_component(const char *name, int component)
{
    char *own_name = format_text("%s_HET_GROUP_%d", name, component);
    const char *value = allocation_variable(own_name);
    free(own_name);
    return value || component > 0 ? value : allocation_variable(name);
}

/* An old srun that makes the allocation itself does not tell how the GPUs were asked for. */
bool slurm_counts_gpus_by_step(int component)
{
    const char *resources = value_in_component("SLURM_TRES_PER_TASK", component);
    const char *total = value_in_component("SLURM_GPUS", component);
    const char *per_task = value_in_component("SLURM_GPUS_PER_TASK", component);
    return slurm_gpus_count(total) > 0 || slurm_gpus_count(per_task) > 0 ||
           slurm_gpus_count(slurm_gpus_in_resources(resources)) > 0 ||
           value_in_component("SLURM_NTASKS_PER_GPU", component) ||
           (component < 0 && allocation_variable("SLURM_STEP_GPUS"));
}

/* What a task of this component would see, where that is about a single task. */
static void add_component_variables(struct words *variables, int component)
{
    static const char *const names[] = {"SLURM_CPUS_PER_TASK",  "SLURM_GPUS_PER_TASK", "SLURM_TRES_PER_TASK",
                                        "SLURM_NTASKS_PER_GPU", "SLURM_GPU_BIND",      "SLURM_TRES_BIND"};
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        const char *value = value_in_component(names[i], component);
        if (value || getenv(names[i]))
            words_set(variables, names[i], value ? value : "");
    }
}

void slurm_add_job_variables(struct words *variables, const struct allocation *allocation,
                             const struct host_entry *host)
{
    for (char **variable = environ; *variable; variable++)
        if (has_prefix(*variable, slurm_prefixes) && !has_prefix(*variable, of_host) &&
            !has_prefix(*variable, of_task))
            words_assign(variables, *variable);
    if (!host)
        return;
    words_take(variables, format_text("SLURM_NODEID=%d", (int)(host - allocation->hosts.entries)));
    if (host->scheduler_index >= 0)
        add_component_variables(variables, host->scheduler_index);
}

static char *list_tasks(const struct slurm_task *task)
{
    char *assignment;
    FILE *text = text_open(&assignment);
    for (int i = 0; i < task->count; i++)
        fprintf(text, "%s%d", i == 0 ? "SLURM_GTIDS=" : ",", task->ranks[i]);
    text_close(text);
    return assignment;
}

void slurm_set_task_variables(struct words *environment, const struct words *assigned,
                              const struct slurm_task *task)
{
    if (!allocation_variable("SLURM_JOB_ID"))
        return;
    struct words variables = {0};
    words_take(&variables, format_text("SLURM_PROCID=%d", task->ranks[task->local_rank]));
    words_take(&variables, format_text("SLURM_LOCALID=%d", task->local_rank));
    words_take(&variables, list_tasks(task));
    slurm_gpus_bind(&variables, task->slot);
    for (int i = 0; i < variables.count; i++)
        if (!words_value(assigned, variables.items[i]))
            words_assign(environment, variables.items[i]);
    words_free(&variables);
}
