/* Detects tasks of a Slurm step that exit before MPI_Init, by running Slurm's commands. Its PMI server does
 * not report such an exit, and the task has run no code of Dunlin's that others could detect. */
#pragma once

#include "os/compiler.h"

/* Whether the name of a PMI store has Slurm's form, JOB.STEP. Only such a name may be passed on below. */
bool slurm_is_step(const char *name);

/* Call it after each second of waiting for all tasks. Now and then it asks Slurm, and fails if a task is
 * gone. Where the commands are missing or fail, it finds nothing. */
int slurm_check_tasks(const char *step, int64_t seconds_waited);
