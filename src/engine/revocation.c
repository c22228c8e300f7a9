#include "engine/revocation.h"

#include <stdlib.h>

#include "engine/message.h"
#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/wait.h"

/* A file's collective accesses use LANE_INTERNAL. */
void comm_close_collectives(struct comm *comm)
{
    bool is_files = comm->host && object_kind(comm->host) == OBJECT_FILE;
    engine_callbacks.close_lanes_everywhere(comm, 1 << LANE_COLLECTIVE | (is_files ? 1 << LANE_INTERNAL : 0));
}

void comm_give_up(struct comm *comm, int error)
{
    if (error == MPIX_ERR_PROC_FAILED)
        engine_callbacks.close_lanes_everywhere(comm, 1 << LANE_COLLECTIVE | 1 << LANE_INTERNAL);
    else if (error == MPIX_ERR_REVOKED)
        engine_callbacks.close_lanes_everywhere(comm, ALL_LANES);
}

void comm_hide_peers(struct comm *comm)
{
    comm->peers = calloc(maximum(comm->target_count, 1), sizeof(struct peer *));
    if (!comm->peers)
        error_fatal("out of memory while revoking %s", comm_name(comm));
    lost_or_revoked_count++;
}

int comm_explain_closed_lane(const struct comm *comm)
{
    if (comm->closed_lanes == ALL_LANES)
        return fail(MPIX_ERR_REVOKED, "%s was revoked; MPIX_Comm_shrink makes one that works",
                    comm_name(comm));
    const struct comm *everyone = comm->united ? comm->united : comm;
    for (int rank = 0; rank < everyone->target_count; rank++)
        if (comm_check_losses(everyone, rank) == MPIX_ERR_PROC_FAILED)
            return MPIX_ERR_PROC_FAILED;
    return fail(MPIX_ERR_PROC_FAILED, "a rank of %s has died", comm_name(comm));
}

/* A send whose envelope has left ends when its receiver has answered the cancel, or has taken the data. */
static void interrupt(struct request *request, int error)
{
    if (request->state == REQUEST_POSTED) {
        receive_withdraw(request, error);
    } else if (request->state == REQUEST_QUEUED || request->state == REQUEST_RTS_SENT) {
        request->error = error;
        message_cancel(request);
    }
}

void comm_close_lanes(struct comm *comm, int lanes)
{
    if ((comm->closed_lanes & lanes) == lanes)
        return;
    if (!comm->closed_lanes && comm->group)
        comm_hide_peers(comm);
    comm->closed_lanes |= lanes;
    comm_retain(comm);
    int error = comm_explain_closed_lane(comm);
    struct request *request;
    for (uint32_t index = 0; (request = object_next(OBJECT_REQUEST, &index));)
        if (request->comm == comm && request->kind <= REQUEST_RECEIVE &&
            comm_lane_is_closed(comm, request_lane(request)))
            interrupt(request, error);
    comm_release(comm);
    engine_mark_changed();
}
