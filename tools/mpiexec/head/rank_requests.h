/* The supervisor's side of the ranks' protocol (wire/control_protocol.h). */
#pragma once

#include "mpiexec/head/supervisor.h"

void requests_handle(struct supervisor *supervisor, struct launch *launch, int rank, struct reader message);

/* Frees the message. */
void requests_send(struct supervisor *supervisor, const struct launch *launch, int rank,
                   struct writer message);

/* For a rank that has called MPI_Init. */
void requests_join(struct supervisor *supervisor, struct launch *launch, int rank);

/* Replies to the ranks that wait for this rank's address, once it has published one or ended. */
void requests_release_waiters(struct supervisor *supervisor, struct launch *launch, int rank);

/* Removes the names of services that were published for the rank. */
void requests_withdraw_names(const struct launch *launch, int rank);

/* Replies to the rank that spawned a job: success, or failure if there is a reason. False if no reply was
 * pending. */
bool requests_answer_parent(struct supervisor *supervisor, struct launch *launch, const char *reason);

/* Sends CONTROL_JOB_LOST to the ranks of other jobs that have asked for it. False if there are none. */
bool requests_announce_loss(struct supervisor *supervisor, const struct launch *lost, const char *reason);

/* Call it when a topology has come, or with the reason when a host is lost. Starts or fails the spawns that
 * have waited for that host. */
void requests_resume_spawns(struct supervisor *supervisor, const char *reason_for_loss);
void requests_drop_spawns(struct supervisor *supervisor);
