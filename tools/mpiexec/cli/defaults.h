/* Fills in what the command line does not give: the working directory, hosts, terminals and settings. A bad
 * setting or allocation is reported here, once, and ends mpiexec. */
#pragma once

#include "mpiexec/placement/job_spec.h"

/* A job specification without apps means that mpiexec serves the process that started it (--adopt). */
void defaults_read(struct options *options, struct job_spec *spec);
