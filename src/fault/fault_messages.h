/* A rank's side of wire/fault_protocol.h. */
#pragma once

#include "engine/comm_state.h"
#include "wire/fault_protocol.h"

/* Frees the fault message. Appends the communicator's roster, if it is given one. */
int send_to_failure_coordinator(struct writer *fault_message, const struct comm *comm);

/* Sends a member a fault message of this kind that holds its id, the number, and the bytes. */
int send_to_member(struct comm *comm, int rank, enum fault_message_kind kind, int number,
                   struct reader bytes);

/* What the other files do with fault messages. They run inside a poll. */
void deaths_hear(struct reader *fields);
void revocation_hear(struct comm *everyone, int lanes);
void vote_hear(enum fault_message_kind kind, struct comm *everyone, int sequence, struct reader bytes);

/* Closes the lane of collectives at all members, since ranks that have left a collective early would keep the
 * others waiting in the next. */
void revocation_after_failure(struct comm *comm, int lanes);
