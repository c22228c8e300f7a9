/* What the command line leaves open: the working directory, the hosts, terminals and the settings. A bad
 * setting or allocation is reported here, once, and ends mpiexec. */
#pragma once

#include "mpiexec/placement/job_spec.h"

/* A job specification without sections is that of an mpiexec that serves the process which started it. */
void defaults_read(struct options *options, struct job_spec *job_spec);
