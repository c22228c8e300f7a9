/* Gives GPUs to the ranks of one host. Nothing here does I/O. */
#pragma once

#include "mpiexec/placement/topology.h"

/* Sets gpus[rank] to the position of the GPU that is nearest to the rank's CPUs: on one of their NUMA nodes,
 * or else on one of their sockets. No GPU gets more than its part of the ranks, since a far one is better
 * than half of a near one. Earlier jobs' ranks count as spread over the GPUs in order. The topology must have
 * a GPU. */
void gpus_choose_nearest(const struct topology *topology, const struct cpu_mask *masks, int ranks,
                         int earlier_ranks, int *gpus);
