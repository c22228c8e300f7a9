/* The start of the collectives' life in a process, and its end on a communicator. */
#pragma once

#include "engine/comm_state.h"

int coll_prepare(void);

/* Frees comm->coll_state, which may be NULL. Does not wait or run a callback. */
void coll_forget(struct comm *comm);
