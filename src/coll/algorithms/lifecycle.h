/* Initializes the collectives in a process, and frees their state on a communicator. */
#pragma once

#include "engine/comm_state.h"

int coll_prepare(void);

/* Frees comm->coll_state, which may be NULL. Does not wait or run a callback. */
void coll_state_destroy(struct comm *comm);
