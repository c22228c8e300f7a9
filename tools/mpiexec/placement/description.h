/* Shows a host's part of a map to the user. Nothing here does I/O; the texts are from malloc. */
#pragma once

#include "mpiexec/placement/binding.h"

/* As in "CPUs 4-5,20-21 (socket 0, cores 4-5), GPU 1". */
char *describe_seat(const struct topology *topology, const struct seat *seat);

/* A heading such as "node1: 4 ranks; 2 sockets, 16 cores, 32 CPUs". */
char *describe_host(const char *name, const struct topology *topology, int ranks);

/* Lines that show the cores of each socket, with the ranks that are bound to each. */
char *draw_host(const struct topology *topology, const struct host_job *job, const struct seat *seats,
                int columns);
