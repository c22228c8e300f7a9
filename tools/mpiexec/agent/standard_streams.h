/* Forwards the standard input, output and error of this host's ranks. An output stays open until its last
 * writer closes it, which may be a process that outlives the rank. */
#pragma once

#include "mpiexec/link/frame.h"

/* Gives the three descriptors for a rank that is about to start. False with errno set on failure. Either way
 * the caller passes them to streams_close_ends afterwards. */
bool streams_connect(int job, int rank, int ends[3]);
void streams_close_ends(const int ends[3]);

/* Forwards a rank's pending output, ignoring flow control. */
void streams_drain(int job, int rank);

void streams_take_credit(int bytes);
void streams_take_input(struct reader bytes);

/* Writes pending input to rank 0, and asks the head for more. Call it before each turn of the event loop. */
void streams_progress(void);

bool streams_have_ended(void);
