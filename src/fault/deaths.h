/* The deaths that mpiexec has announced to this process. */
#pragma once

#include "boot/job.h"

/* The number of the process's death, from 1, or 0 if none is known. */
int death_of(struct process process);
