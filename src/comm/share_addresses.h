/* Exchanges a group's network addresses before it connects to another job. */
#pragma once

#include "engine/comm_state.h"

/* Collective. Every member starts to listen for other jobs, and gets the others' addresses. */
int comm_share_addresses(struct comm *comm);

struct comm_callbacks {
    /* Optional. Prepares this process for other jobs, before it shares its address. */
    int (*before_connecting_jobs)(void);
};

extern INTERNAL struct comm_callbacks comm_callbacks;
