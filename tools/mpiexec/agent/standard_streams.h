/* Forwards the standard output and error of this host's ranks. An output stays open until its last
 * writer closes it, which may be a process that outlives the rank. */
#pragma once

#include <sys/types.h>

#include "mpiexec/link/frame.h"

/* Gives the three descriptors for a rank that is about to start. False with errno set on failure. Either way
 * the caller passes them to streams_close_ends afterwards, with the rank's pid or -1. */
bool streams_connect(int job, int rank, int job_size, int ends[3]);
void streams_close_ends(const int ends[3], pid_t pid);

/* Forwards a rank's pending output, ignoring flow control. */
void streams_drain(int job, int rank);

void streams_take_credit(int bytes);

bool streams_have_ended(void);
