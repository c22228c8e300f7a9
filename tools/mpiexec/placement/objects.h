/* Binding to cores, caches, NUMA nodes and sockets, as Open MPI's and Hydra's options describe it. */
#pragma once

#include "mpiexec/placement/binding.h"

/* Adds each rank's CPUs to its mask. The topology must have the binding's levels. Once every CPU is taken,
 * ranks share them, from the first one on. Returns NULL, or an error message from malloc. */
char *objects_bind(const struct host_job *job, const struct topology *topology, struct cpu_mask *masks);
