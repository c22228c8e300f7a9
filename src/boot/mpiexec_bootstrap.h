/* Finding out whether mpiexec started this process as a rank, and which. */
#pragma once

#include "os/compiler.h"

/* If this process is a rank, fills `boot` but for the host's name and gives the socket to mpiexec. Otherwise
 * gives -1. One process alone can be each rank: the first to ask. */
int bootstrap_record_accept(int *control_socket);
