/* Closing a communicator's lanes for good: all of them when it is revoked, and that of its collectives once
 * one has failed for a death.
 *
 * What is pending in a closed lane fails, and so does whatever starts there. A message that has been matched
 * still arrives, so neither end can touch memory that the other has taken back. The fast paths do not look:
 * they miss, because the communicator gets a table of peers that is empty.
 */
#pragma once

#include "engine/comm_state.h"

enum { ALL_LANES = (1 << LANES) - 1 };

/* For a collective that has failed with MPIX_ERR_PROC_FAILED. */
COLD void comm_close_collectives(struct comm *comm);

/* For a private communicator that this process will use no further. If the reason is a death or a revocation,
 * other members may know of neither, so whatever they wait for on it is made to fail likewise. */
void comm_give_up(struct comm *comm, int error);

/* `lanes` has a bit for each. The communicator may still be a draft. */
void comm_close_lanes(struct comm *comm, int lanes);

/* For a communicator that has just got both a closed lane and its groups. */
void comm_hide_peers(struct comm *comm);

COLD int comm_explain_closed_lane(const struct comm *comm);

static inline bool comm_lane_is_closed(const struct comm *comm, enum lane lane)
{
    return unlikely(comm->closed_lanes) && comm->closed_lanes >> lane & 1;
}

static inline int comm_check_lane(const struct comm *comm, enum lane lane)
{
    return comm_lane_is_closed(comm, lane) ? comm_explain_closed_lane(comm) : MPI_SUCCESS;
}
