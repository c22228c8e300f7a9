/* What a task of a Slurm step finds out from Slurm itself, and not through PMI. */
#pragma once

#include "os/compiler.h"

/* Whether this process was run from the shell of `srun --pty`, where no other task runs it. If the step
 * offers PMI, a wrapper may be the task, so only what an interactive shell has started counts. */
bool slurm_is_run_by_hand(bool offers_pmi);

/* Whether the name of a PMI store has Slurm's form, JOB.STEP. Only such a name may be passed on below. */
bool slurm_is_step(const char *name);

/* Detects tasks that exit before MPI_Init. Slurm's PMI server does not report such an exit, and the task has
 * run no code of Dunlin's that others could detect.
 *
 * Call it after each second of waiting for all tasks. Now and then it asks Slurm, and fails if a task is
 * gone. Where the commands are missing or fail, it finds nothing. */
int slurm_check_tasks(const char *step, int64_t seconds_waited);
