/* The head is the mpiexec that the user started. It does the I/O for the supervisor (supervisor.h). */
#pragma once

#include "mpiexec/placement/job_spec.h"

/* Runs the job specification to its end, and returns the exit status. */
int head_run(const struct options *options, struct job_spec *spec);
