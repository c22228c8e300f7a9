/* The mpiexec that the user started: the I/O around the supervisor. */
#pragma once

#include "mpiexec/placement/job_spec.h"

/* Runs the job specification to its end, and returns the exit status. */
int head_run(const struct options *options, struct job_spec *job_spec);
