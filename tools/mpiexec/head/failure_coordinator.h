/* mpiexec's part of fault tolerance (ULFM) under --with-ft; wire/fault_protocol.h has the messages.
 *
 * The coordinator numbers the deaths and announces them to every rank, relays revocations, and counts the
 * votes of agreements. A vote is complete once each member has voted or ended. A rank gets no message before
 * the announcements of all earlier deaths.
 */
#pragma once

#include "mpiexec/head/launch.h"

struct supervisor;

struct failure_coordinator {
    struct death *deaths;
    int death_count;
    struct list votes;
    int first_status;  /* of a death that was tolerated, or 0 */
    bool has_survivor; /* some rank got to the end of MPI */
};

/* Handles the fields of a CONTROL_FAULT_MESSAGE, which may be malformed. */
void failure_coordinator_receive(struct supervisor *supervisor, struct launch *launch, int rank,
                                 struct reader *fields);

/* Call it for each rank that is gone, with its last phase. True for a death that the job survives. */
bool failure_coordinator_end_rank(struct supervisor *supervisor, const struct launch *launch, int rank,
                                  enum phase phase, int status, const char *description);

/* For the world of a launch's next program, in which the ranks that have died are dead from the start. */
void failure_coordinator_start_world(struct supervisor *supervisor, const struct launch *launch);

/* Fails the run if nobody survived, and frees everything. */
void failure_coordinator_finish(struct supervisor *supervisor);
