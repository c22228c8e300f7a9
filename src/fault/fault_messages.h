/* A rank's side of wire/fault_protocol.h. */
#pragma once

#include "engine/comm_state.h"
#include "wire/fault_protocol.h"

/* Frees the parcel. Appends the communicator's roster, if it is given one. */
int post_to_arbiter(struct writer *parcel, const struct comm *comm);

/* Sends a member a parcel of this kind that holds its id, the number, and the bytes. */
int post_to_member(struct comm *comm, int rank, enum parcel_kind kind, int number, struct reader bytes);

/* What the other files do with parcels. They run inside a poll. */
void deaths_hear(struct reader *fields);
void revocation_hear(struct comm *everyone, int lanes);
void vote_hear(enum parcel_kind kind, struct comm *everyone, int sequence, struct reader bytes);

/* Closes the lane of collectives at all members, since ranks that have left a collective early would keep the
 * others waiting in the next. */
void revocation_after_failure(struct comm *comm, int lanes);
