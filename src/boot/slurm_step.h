/* What Slurm's own commands say of the step that this process is a task of. Its PMI server never tells that a
 * task has ended, and a task that ends before MPI_Init has run nothing of Dunlin's that others could notice.
 */
#pragma once

#include "os/compiler.h"

/* Whether the name of a PMI store has Slurm's form, JOB.STEP. Only such a name may be passed on below. */
bool slurm_is_step(const char *name);

/* Call it after each second of waiting for all tasks. Now and then it asks Slurm, and fails if a task is
 * gone. Where the commands are missing or fail, it finds nothing. */
int slurm_check_tasks(const char *step, int64_t seconds_waited);
