/* Fault tolerance: the calls of User-Level Failure Mitigation.
 *
 * Under mpiexec --with-ft, mpiexec is the one party that does not fail. It announces deaths to all ranks in
 * one order, passes on revocations, and counts the votes of agreements (wire/fault_protocol.h). Elsewhere a
 * death ends the job, so the members do the last two among themselves.
 */
#pragma once

#include "engine/request.h"

/* For the runtime, before and after a spawned job connects to its parents. */
int fault_start(void);
int fault_after_connect(void);

/* A barrier that neither deaths nor a revocation can fail. It is the communicator's last collective. */
int fault_await_survivors(struct comm *comm);

/* The MPI functions. They block unless they are given `request`. */
int comm_revoke(struct comm *comm);
int comm_is_revoked(const struct comm *comm, int *flag);
int comm_shrink(struct comm *comm, struct comm **survivors, struct request **request);
int comm_agree(struct comm *comm, int *flag, struct request **request);
int comm_get_failed(struct comm *comm, struct group **group);
int comm_get_acknowledged(struct comm *comm, struct group **group);
int comm_acknowledge(struct comm *comm, int wanted, int *count);
int comm_acknowledge_all(struct comm *comm);
