/* Bootstrap under Dunlin's mpiexec: reads the record that is queued on the inherited control socket. */
#pragma once

#include "os/compiler.h"

/* If this process is a rank, fills in `boot` except for the host's name, and gives the control socket.
 * Otherwise gives -1. Of the processes under a rank's command, only the first to ask is the rank. */
int mpiexec_bootstrap_start(int *control_socket);
