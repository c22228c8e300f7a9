/* Lets the ranks of a job run several MPI programs in turn, as a script does. Nothing here does I/O.
 *
 * A program that finds its rank's bootstrap record gone asks for another (CONTROL_NEXT_PROGRAM), and is
 * queued in MPI_Init. Once all ranks are queued, the launch gets a new id and forgets its last world, and the
 * agents send new records. A launch thus has one world at a time, however far a rank runs ahead.
 */
#pragma once

#include "mpiexec/head/supervisor.h"

/* Starts the next world, or fails the job if a rank has ended that it would need. Call it before each wait.
 */
void next_program_progress(struct supervisor *supervisor, struct launch *launch);
