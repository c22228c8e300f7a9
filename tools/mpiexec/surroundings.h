/* What the command line leaves to the surroundings: the working directory, the default hosts, terminals and
 * the settings. A bad setting is reported here, once, and ends mpiexec. */
#pragma once

#include "plan.h"

/* A plan without sections is that of an mpiexec that serves the process which started it. */
void surroundings_read(struct options *options, struct plan *plan);
