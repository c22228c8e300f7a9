/* Starting under another launcher: Hydra, Flux and srun --mpi=pmi2 speak PMI-1; Open MPI's mpirun and
 * srun --mpi=pmix speak PMIx. Unlike ours, they make the ranks wait for each other at the start. */
#pragma once

#include "boot/boot.h"

/* For a process that our launcher did not start; call it once. Sets *is_joined and fills all of `boot` but
 * `host`, or leaves both alone if this process is a job of its own, as one that a rank started is. It fails
 * for one of several tasks that has no way to join the others. */
int pmi_bootstrap_start(bool *is_joined);

/* The rest is for a process that pmi_bootstrap_start joined, and does what boot.h says. */

/* Whether the launcher lets the job go on when a rank has died, so that the ranks must notice and end it. It
 * is false for any other process, too. */
bool pmi_bootstrap_ignores_deaths(void);

/* True from boot_finish, false from a later boot_start. The launcher hears of it when the process exits. */
void pmi_bootstrap_set_finished(bool is_finished);

/* Asks the launcher to end the job, and returns. The caller prints the reason before, and exits after. */
void pmi_bootstrap_abort(int code);

int pmi_bootstrap_publish_packed_address(const struct packed_address *packed_address);
int pmi_bootstrap_look_up_packed_address(int rank);
