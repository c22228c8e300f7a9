/* Gives mpiexec's standard input to the ranks on this host that are to read it.
 *
 * The fastest reader sets the pace, so that a rank which never reads holds nobody up. What the others have
 * not read yet is kept here, once for all of them, up to INPUT_BACKLOG_LIMIT.
 */
#pragma once

#include "mpiexec/link/frame.h"

/* The standard input of a rank that is about to start, or -1 with errno set. */
int input_connect(int job, int rank);

/* For FRAME_INPUT. */
void input_take(struct reader bytes);

/* Writes to the ranks, and asks the head for more. Call it before each turn of the event loop. */
void input_progress(void);
