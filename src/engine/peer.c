#include "engine/peer.h"

#include <stdlib.h>

#include "base/library_lock.h"
#include "boot/boot.h"
#include "engine/message.h"
#include "engine/protocol.h"
#include "engine/wait.h"
#include "net/net.h"

int lost_peer_count;
int lost_or_revoked_count;

struct peer *peer_of(struct process process)
{
    struct peer **slot = &process.job->peers[process.rank];
    if (likely(*slot))
        return *slot;
    struct peer *peer = aligned_alloc(CACHE_LINE, round_up(sizeof *peer, CACHE_LINE));
    if (!peer)
        return NULL;
    *peer = (struct peer){.process = process, .fast_path_limit = -1, .ring_body_limit = -1};
    job_retain(process.job);
    *slot = peer;
    return peer;
}

int peer_choose_transport(struct peer *peer)
{
    if (peer->transport)
        return MPI_SUCCESS;
    int error = peer->error ? peer_explain_loss(peer) : transports_choose(peer);
    /* The checks must see every message. */
    if (engine_callbacks.matching)
        peer->ring_body_limit = -1;
    peer_update_fast_path(peer);
    return error;
}

int peer_explain_loss(const struct peer *peer)
{
    return fail(peer->error, "%s",
                peer->failure ? peer->failure : "a peer was lost, and memory ran out for the reason");
}

/* NULL if this process has had nothing to do with it, in any communicator. */
static const struct peer *peer_at(const struct comm *comm, int target)
{
    struct process process = group_process(comm->targets, target);
    return process.job->peers[process.rank];
}

static int check_not_finalized(const struct comm *comm, int target)
{
    const struct peer *peer = peer_at(comm, target);
    if (!peer || !peer->has_finalized)
        return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER, "rank %d of %s, which is in another job, has finalized", target,
                comm_name(comm));
}

int comm_check_losses(const struct comm *comm, int target)
{
    bool needs_all = target == MPI_ANY_SOURCE;
    int end = needs_all ? comm->target_count : target + 1;
    for (int rank = needs_all ? 0 : target; rank < end; rank++) {
        const struct peer *peer = peer_at(comm, rank);
        if (!peer || !peer->error)
            continue;
        bool is_acknowledged = peer->death > 0 && peer->death <= comm->acknowledged;
        if (!needs_all || !is_acknowledged)
            return peer_explain_loss(peer);
    }
    return target == MPI_ANY_SOURCE ? MPI_SUCCESS : check_not_finalized(comm, target);
}

void receive_check_losses(struct request *receive)
{
    int error = comm_check_losses(receive->comm, receive->entry.source);
    receive->error = MPI_SUCCESS;
    if (error == MPIX_ERR_PROC_FAILED && receive->entry.source == MPI_ANY_SOURCE &&
        request_lane(receive) == LANE_USER)
        receive->error = fail(MPIX_ERR_PROC_FAILED_PENDING,
                              "a rank of %s has died, and may have been the sender; to go on waiting, call "
                              "MPIX_Comm_ack_failed",
                              comm_name(receive->comm));
    else if (error)
        receive_withdraw(receive, error);
}

/* The explanation is kept without the name of the call that happened to notice. */
static char *copy_explanation(int error)
{
    char text[MPI_MAX_ERROR_STRING];
    const char *reason = error_reason(error, text);
    return reason[0] ? strdup(reason) : NULL;
}

static void fail_if_involved(struct request *request, const struct peer *peer)
{
    if (request->state == REQUEST_POSTED) {
        receive_check_losses(request);
    } else if (request->state == REQUEST_RTS_SENT && request_peer(request) == peer) {
        rendezvous_end_send(request, peer->error);
    } else if (request->state == REQUEST_MATCHED && request_peer(request) == peer) {
        request_complete(request, peer->error);
    }
}

void peer_fail(struct peer *peer, int error)
{
    if (peer->error)
        return;
    peer->error = error;
    peer->failure = copy_explanation(error);
    peer_update_fast_path(peer);
    lost_peer_count++;
    lost_or_revoked_count++;
    reception_abort(peer);
    send_queue_fail(peer, error);
    struct request *request;
    for (uint32_t index = 0; (request = object_next(OBJECT_REQUEST, &index));)
        fail_if_involved(request, peer);
    if (engine_callbacks.other_job_peer_lost && peer->process.job != boot.job)
        engine_callbacks.other_job_peer_lost(peer);
    if (engine_callbacks.peer_lost)
        engine_callbacks.peer_lost();
    engine_mark_changed();
}

/* A send that the peer has not accepted by now will never be. */
static void end_if_stranded(struct request *request, const struct peer *peer)
{
    if (request->state == REQUEST_POSTED) {
        fail_if_involved(request, peer);
    } else if (request->state == REQUEST_RTS_SENT && request_peer(request) == peer) {
        bool is_cancelled = request->flags & REQUEST_CANCELLING;
        request->flags |= is_cancelled ? REQUEST_CANCELLED : 0;
        rendezvous_end_send(
            request, is_cancelled ? MPI_SUCCESS : check_not_finalized(request->comm, request->entry.source));
    }
}

void peer_set_finalized(struct peer *peer, bool has_finalized)
{
    lost_peer_count += has_finalized - peer->has_finalized;
    lost_or_revoked_count += has_finalized - peer->has_finalized;
    peer->has_finalized = has_finalized;
    struct request *request;
    for (uint32_t index = 0; has_finalized && (request = object_next(OBJECT_REQUEST, &index));)
        end_if_stranded(request, peer);
}

void peer_destroy(struct peer *peer)
{
    struct job *job = peer->process.job;
    if (job == boot.job)
        return;
    net_forget(peer->process);
    reception_abort(peer);
    if (peer_is_sending(peer))
        send_queue_fail(peer, fail(MPI_ERR_OTHER, "the peer was disconnected before the message left"));
    groups_forget_peer(peer);
    peer_set_finalized(peer, false);
    lost_peer_count -= peer->error != MPI_SUCCESS;
    lost_or_revoked_count -= peer->error != MPI_SUCCESS;
    job->peers[peer->process.rank] = NULL;
    free(peer->failure);
    free(peer);
    job_release(job);
}
