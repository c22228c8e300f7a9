/* The CPUs that a user lists for one rank. Nothing here does I/O. */
#pragma once

#include "mpiexec/placement/topology.h"

#define UNBOUND_ITEM "-"

/* A slot of a rank file has logical numbers: "CPUS", "SOCKETS:CORES" or "SOCKET:CORE:THREADS", with ";"
 * between several. Each part is a list such as "0-3,8", or "*". */
bool cpu_list_is_slot(const char *text);

/* These add to a mask, and return NULL or an error message from malloc. A slot's bare CPUs are objects of the
 * level. Kernel numbers, as in "0-3,8", stand for the objects of the level that hold them. */
char *cpu_list_add_slot(const struct topology *topology, enum level level, const char *text,
                        struct cpu_mask *mask);
char *cpu_list_add_numbers(const struct topology *topology, enum level level, const char *text,
                           struct cpu_mask *mask);
