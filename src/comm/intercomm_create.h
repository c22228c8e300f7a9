/* How two groups form an intercommunicator.
 *
 * At first only a leader in each knows of the other. The two make a private communicator, over which they
 * swap what their groups need to know, and each passes that on in its own group. No other process ever waits
 * for one of the remote group.
 */
#pragma once

#include "engine/comm_state.h"

/* What only the leader knows. */
struct leader_arguments {
    int error; /* in its arguments, which fails the call in its whole group */
    struct process remote_leader;
    uint64_t key;              /* of the leaders' call */
    const struct comm *bridge; /* may be NULL */
};

/* Collective over `local` and the remote group. */
int intercomm_from_leaders(struct comm *local, int leader, const struct leader_arguments *leader_arguments,
                           struct comm **comm);
