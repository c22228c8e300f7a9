/* The network addresses that a group needs before it meets another job. */
#pragma once

#include "engine/comm_state.h"

/* Collective. Makes every member reachable from other jobs, and gives it the network addresses of the others.
 */
int comm_share_addresses(struct comm *comm);

struct comm_callbacks {
    /* Optional. Prepares this process for other jobs, before it shares its address. */
    int (*before_meeting_jobs)(void);
};

extern INTERNAL struct comm_callbacks comm_callbacks;
