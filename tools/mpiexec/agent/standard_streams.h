/* The standard streams of this host's ranks. An output lasts until its last writer closes it, which may be a
 * process that the rank left behind. */
#pragma once

#include "mpiexec/link/frame.h"

/* Gives the three descriptors for a rank that is about to start. False with errno set on failure. Either way
 * the caller passes them to streams_close_ends afterwards. */
bool streams_connect(int job, int rank, int ends[3]);
void streams_close_ends(const int ends[3]);

/* Sends what a rank has printed, with or without credit. */
void streams_drain(int job, int rank);

void streams_take_credit(int bytes);
void streams_take_input(struct reader bytes);

/* Call it before each turn of the loop. */
void streams_tend(void);

bool streams_have_ended(void);
