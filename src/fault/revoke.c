/* Revocation, which closes a communicator's lanes at all members. mpiexec relays it, so it reaches all even
 * if the revoking rank dies. */
#include "boot/boot.h"
#include "comm/communicator.h"
#include "engine/revocation.h"
#include "engine/wait.h"
#include "fault/fault.h"
#include "fault/fault_messages.h"

/* The intercommunicator whose private part this is, or NULL. */
static struct comm *owner_of(const struct comm *united)
{
    struct comm *comm;
    for (uint32_t index = 0; (comm = object_next(OBJECT_COMM, &index));)
        if (comm->united == united)
            return comm;
    return NULL;
}

void revocation_apply(struct comm *everyone, int lanes)
{
    struct comm *owner = owner_of(everyone);
    comm_close_lanes(everyone, lanes);
    if (owner) {
        comm_close_lanes(owner->local, lanes);
        comm_close_lanes(owner, lanes);
    }
}

/* Members of other jobs may have another launcher, so they also get a packet. A failure to reach a lost one
 * is ignored. */
static int close_everywhere(struct comm *comm, int lanes)
{
    if ((comm->closed_lanes & lanes) == lanes)
        return MPI_SUCCESS;
    struct comm *everyone = comm_everyone(comm);
    revocation_apply(everyone, lanes);
    for (int rank = 0; rank < everyone->size; rank++) {
        bool is_relayed = boot.tolerates_faults && group_process(everyone->group, rank).job == boot.job;
        if (!is_relayed && rank != everyone->rank &&
            send_to_member(everyone, rank, FAULT_MESSAGE_CLOSE, lanes, reader_of(NULL, 0)) == MPI_ERR_NO_MEM)
            return MPI_ERR_NO_MEM;
    }
    if (!boot.tolerates_faults)
        return MPI_SUCCESS;
    struct writer message = fault_message_of(FAULT_MESSAGE_CLOSE_ALL);
    put_number(&message, lanes);
    return send_to_coordinator(&message, everyone);
}

void revocation_after_failure(struct comm *comm, int lanes)
{
    if (close_everywhere(comm, lanes))
        error_fatal("cannot tell the ranks of %s that a collective has failed", comm_name(comm));
}

int comm_revoke(struct comm *comm)
{
    return close_everywhere(comm, ALL_LANES);
}

int comm_is_revoked(const struct comm *comm, int *flag)
{
    engine_test();
    *flag = comm_lane_is_closed(comm, LANE_USER);
    return MPI_SUCCESS;
}
