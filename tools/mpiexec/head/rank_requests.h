/* The supervisor's side of the ranks' protocol (wire/control_protocol.h). */
#pragma once

#include "mpiexec/head/supervisor.h"

void requests_handle(struct supervisor *supervisor, struct launch *launch, int rank, struct reader message);

/* Frees the message. */
void requests_send(struct supervisor *supervisor, const struct launch *launch, int rank,
                   struct writer message);

/* For a rank that has called MPI_Init. */
void requests_join(struct supervisor *supervisor, struct launch *launch, int rank);

/* Answers those who wait for the network address of a rank that has published one, or never will. */
void requests_release_waiters(struct supervisor *supervisor, struct launch *launch, int rank);

/* Removes the names of services that were published for the rank. */
void requests_withdraw_names(const struct launch *launch, int rank);

/* Tells the rank that spawned a job that it has started or, given a reason, that it has failed. False if no
 * answer was due. */
bool requests_answer_parent(struct supervisor *supervisor, struct launch *launch, const char *reason);

/* False if no rank of another job listens. */
bool requests_announce_loss(struct supervisor *supervisor, const struct launch *lost, const char *reason);
