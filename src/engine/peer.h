/* Creating a peer, failing it when it is lost, and freeing it. */
#pragma once

#include "engine/send_queue.h"
#include "engine/transports.h"

/* How many peers have failed or finalized. While it is zero, nobody needs to ask which. */
extern INTERNAL int lost_peer_count;

/* The same plus the communicators that have a closed lane. While it is zero, any receive may be posted. */
extern INTERNAL int lost_or_revoked_count;

/* The peer of a process, made on first use. NULL if memory ran out. */
struct peer *peer_of(struct process process);

/* The peer is lost: everything that involves it fails with `error`, now and later. Explain it with fail(). */
void peer_fail(struct peer *peer, int error);

/* Frees a peer that has nothing pending, and releases its job. It may be made again later. */
void peer_destroy(struct peer *peer);

/* Does nothing if the peer has its transport. */
int peer_choose_transport(struct peer *peer);

/* Call it after a change to anything that decides whether messages may go straight into the ring. */
static inline void peer_update_fast_path(struct peer *peer)
{
    bool is_clear = !peer->send_queue.first && !peer->is_paused && !peer->error;
    peer->fast_path_limit = is_clear ? peer->ring_body_limit : -1;
}

/* Explains anew why a lost peer cannot be reached, and returns its error. */
COLD int peer_explain_loss(const struct peer *peer);

/* For a process of another job, once all that it sent has arrived. What waits for it by name then fails. */
void peer_set_finalized(struct peer *peer, bool has_finalized);

/* An error if the target is lost or has finalized, or with MPI_ANY_SOURCE, if any is lost and not
 * acknowledged. */
COLD int comm_check_losses(const struct comm *comm, int target);

/* Fails a posted receive if its source is lost. One from MPI_ANY_SOURCE stalls instead, for as long as a
 * death is not acknowledged: it can still be matched, but waits for it end with MPIX_ERR_PROC_FAILED_PENDING.
 */
COLD void receive_check_losses(struct request *receive);

/* The peer at the other end of a send, or of a matched receive. */
static inline struct peer *request_peer(const struct request *request)
{
    return request->comm->targets->peers[request->entry.source];
}

static inline struct request *request_of_entry(const void *entry)
{
    return CONTAINER_OF(entry, struct request, entry);
}
