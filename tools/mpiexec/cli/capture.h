/* Chooses how the ranks' standard streams are connected, from the options and from mpiexec's own streams. */
#pragma once

#include "mpiexec/placement/job_spec.h"

void capture_choose(struct options *options);
