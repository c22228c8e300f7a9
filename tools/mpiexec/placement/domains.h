/* Binding as Intel MPI's variables describe it: the CPUs are divided into domains, and each rank gets one. */
#pragma once

#include "mpiexec/placement/binding.h"

/* Adds each rank's CPUs to its mask. The topology must have the binding's level. Ranks share the domains if
 * there are too few. */
void domains_bind(const struct binding *binding, const struct topology *topology, int ranks,
                  struct cpu_mask *masks);
