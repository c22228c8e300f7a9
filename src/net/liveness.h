/* Ends the job when a rank has died, under a launcher that does not: srun --mpi=pmi2.
 *
 * Once a second, each rank that is inside MPI looks whether the next rank of its host still lives. The first
 * rank of each host also keeps a connection to those of the hosts before and after it. So every death is
 * seen, whoever talks to whom, at a cost that does not grow with the job. */
#pragma once

#include "os/compiler.h"

extern INTERNAL bool liveness_is_checked;

/* Does nothing under other launchers. Call it when the transports are open. */
int liveness_start(void);

/* Call it in each poll while `liveness_is_checked`. */
void liveness_poll(void);

/* As a transport's `prepare_sleep`. */
int64_t liveness_prepare_sleep(void);

/* Whether the ranks that watch this one will learn that it has finalized, and so not take its exit for a
 * death. */
bool liveness_may_leave(void);
