/* Starting under another launcher: Hydra, Flux and srun --mpi=pmi2 speak PMI-1; Open MPI's mpirun and
 * srun --mpi=pmix speak PMIx. Unlike ours, they make the ranks wait for each other at the start. */
#pragma once

#include "boot/boot.h"
#include "wire/codec.h"

/* Call it once, if mpiexec did not start this process. Under another launcher it sets *is_joined and fills in
 * `boot` except for `host`. It changes neither for a job of its own, such as a program that a rank runs. It
 * fails if this is one of several tasks that cannot find each other. */
int pmi_bootstrap_start(bool *is_joined);

/* The rest is for a process that pmi_bootstrap_start joined, and does what boot.h says. */

/* Whether the launcher lets the job go on when a rank has died, so that the ranks must notice and end it. It
 * is false for any other process, too. */
bool pmi_bootstrap_ignores_deaths(void);

/* True from boot_finish, false from a later boot_start. The launcher is told when the process exits. */
void pmi_bootstrap_set_finished(bool is_finished);

/* Asks the launcher to end the job, and returns. The caller prints the reason before, and exits after. */
void pmi_bootstrap_abort(int code);

int pmi_bootstrap_publish_address(const struct packed_address *address, struct reader fabric_address);
int pmi_bootstrap_look_up_fabric_address(int rank, size_t length, struct writer *address);
int pmi_bootstrap_look_up_address(int rank);
