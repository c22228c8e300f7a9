/* Reads this host's topology from sysfs, one file for each object. Where a sandbox hides the files, the host
 * is one socket and each CPU is a core. */
#pragma once

#include "mpiexec/placement/topology.h"

/* The CPUs in this process's affinity mask. With `shares` other than 0 it reads only the levels that so many
 * of the default shares depend on, which spares a job of a few ranks a file for each of hundreds of cores. */
struct topology read_topology(int shares);

/* Adds the NVIDIA GPUs that this process may open, without touching them. `visible` is the value of
 * CUDA_VISIBLE_DEVICES, or NULL. */
void read_gpus(struct topology *topology, const char *visible);
