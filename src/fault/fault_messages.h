/* A rank's side of wire/fault_protocol.h. */
#pragma once

#include "engine/comm_state.h"
#include "wire/fault_protocol.h"

/* Frees the message. Appends the communicator's members, if it is given one. */
int send_to_coordinator(struct writer *message, const struct comm *comm);

/* Sends a member a message of this kind with its id for the communicator, the number, and the bytes. */
int send_to_member(struct comm *comm, int rank, enum fault_message_kind kind, int number,
                   struct reader bytes);

/* The handlers of the messages. They run inside a poll. */
void deaths_handle_message(struct reader *fields);
void revocation_apply(struct comm *everyone, int lanes);
void vote_handle_message(enum fault_message_kind kind, struct comm *everyone, int sequence,
                         struct reader bytes);

/* Closes the lane of collectives at all members, since ranks that have left a collective early would keep the
 * others waiting in the next. */
void revocation_after_failure(struct comm *comm, int lanes);
