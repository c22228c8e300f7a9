/* MPI_Intercomm_create and MPI_Intercomm_create_from_groups.
 *
 * At first only the two leaders know each other. They make a private communicator, exchange their groups and
 * ids over it, and each broadcasts those in its own group. No other process waits for one of the remote
 * group.
 */
#pragma once

#include "engine/comm_state.h"

/* The arguments that are significant only at the leader. */
struct leader_arguments {
    int error; /* in its arguments, which fails the call in its whole group */
    struct process remote_leader;
    uint64_t key;              /* of the leaders' call */
    const struct comm *bridge; /* may be NULL */
};

/* Collective over `local` and the remote group. */
int intercomm_from_leaders(struct comm *local, int leader, const struct leader_arguments *of_leader,
                           struct comm **comm);
