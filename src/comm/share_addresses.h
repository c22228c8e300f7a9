/* The network addresses that a group needs before it meets another job. */
#pragma once

#include "engine/comm_state.h"

/* Collective. Makes every member reachable from other jobs, and gives it the network addresses of the others.
 */
int comm_share_addresses(struct comm *comm);

/* Runs before that, to prepare this process for other jobs. */
extern INTERNAL int (*packed_addresses_observer)(void);
