/* The supervisor's part in surviving deaths, under --with-ft (wire/fault_protocol.h).
 *
 * It numbers the deaths and tells every rank, passes on revocations, and counts votes. A vote is over once
 * each member has cast its ballot or ended. Nothing goes to a rank ahead of the deaths that preceded it.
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

/* For the fields of a CONTROL_FAULT_MESSAGE. Any bytes may come in. */
void failure_coordinator_receive(struct supervisor *supervisor, struct launch *launch, int rank,
                                 struct reader *fields);

/* For each rank that has ended, and was in that phase. True if it is a death that the others go on after. */
bool failure_coordinator_note_end(struct supervisor *supervisor, const struct launch *launch, int rank,
                                  enum phase phase, int status, const char *description);

/* Fails the run if nobody survived, and frees everything. */
void failure_coordinator_finish(struct supervisor *supervisor);
