/* The info keys of MPI_Comm_spawn that choose the children's hosts and variables. */
#pragma once

#include "mpiexec/placement/job_spec.h"

/* Acts on the program's info. `home` is the spawning rank's folder. Returns NULL, or an error message from
 * malloc. */
char *spawn_keys_apply(struct app *app, const char *home, const struct options *options);
