/* The command line. A mistake in it ends mpiexec with one line that says what is wrong. */
#pragma once

#include "mpiexec/placement/job_spec.h"

void options_parse(char **arguments, struct options *options, struct job_spec *spec);

/* Chooses the hosts, and the way to them, for a program that spawns without mpiexec. */
void options_read_variables(struct options *options, struct job_spec *spec);
