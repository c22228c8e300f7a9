/* Choosing CPUs for ranks, among those that this process may use. hwloc is loaded for this alone. */
#pragma once

#include "mpiexec/common/process.h"
#include "mpiexec/link/frame.h"

/* Fills a mask for each of `count` ranks, which follow `first` others on this host. Returns NULL, or the
 * problem, from malloc. */
char *binding_choose(const struct binding *binding, int first, int count, struct cpu_mask *masks);

/* The CPUs in all of the masks together. */
int binding_count_cpus(const struct cpu_mask *masks, int count);
