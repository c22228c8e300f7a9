/* What the parts of the support for Slurm share: slurm.c reads the allocation, slurm_steps.c starts the
 * agents with srun, and slurm_variables.c decides what srun, the agents and the ranks see of SLURM_*. */
#pragma once

#include "mpiexec/allocation/allocation.h"

/* Follows the invitation in the arguments of an agent that srun starts. */
#define SLURM_AGENT_MARK "--slurm"

extern const struct group_launcher slurm_steps;

/* mpiexec's environment without the job's options, which srun would apply to the agents' step. */
struct words slurm_environment_for_srun(void);

/* Whether the job asks for GPUs by a number that Slurm would work out anew for the agents' step. */
bool slurm_counts_gpus_by_step(int component);

/* For the head: the job's variables as the ranks on a host are to see them. The host may be NULL. */
void slurm_add_job_variables(struct words *variables, const struct allocation *allocation,
                             const struct host_entry *host);

/* For an agent that srun has started: unsets the variables that describe its own step. */
void slurm_forget_step(void);

struct slurm_task {
    int local_rank;
    int slot;         /* its place among the running ranks of all jobs on this host */
    const int *ranks; /* those of its job on this host */
    int count;
};

/* For an agent: sets what srun would set for this task, but for what the user has assigned. It does nothing
 * outside a job of Slurm's. */
void slurm_set_task_variables(struct words *environment, const struct words *assigned,
                              const struct slurm_task *task);
