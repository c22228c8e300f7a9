/* The default binding: all the allowed CPUs, divided into one compact share for each rank.
 *
 * A share is made of whole cores, or of hardware threads if the ranks outnumber the cores. None is smaller
 * than an even division would make it, so a thread count that suits the host suits every rank. Within that
 * rule, shares end where sockets, NUMA nodes and caches end.
 */
#pragma once

#include "mpiexec/placement/topology.h"

/* Adds each rank's share to its mask. The ranks must not outnumber the CPUs. */
void shares_divide(const struct topology *topology, int ranks, struct cpu_mask *masks);
