/* The engine's side of a peer: its life, and the queue of what waits to be sent to it. */
#pragma once

#include "engine/request.h"

/* The peers that have a send queue. */
extern INTERNAL struct list peers_with_queued_sends;

/* How many peers have failed or finalized. While it is zero, nobody needs to ask which. */
extern INTERNAL int lost_peer_count;

/* The same plus the communicators that have a closed lane. While it is zero, any receive may be posted. */
extern INTERNAL int trouble_count;

/* If set, hears of each peer of another job that fails. It may send packets. */
extern INTERNAL void (*foreign_loss_observer)(const struct peer *peer);

/* The same for any peer. */
extern INTERNAL void (*loss_observer)(void);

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

/* Puts a send or a packet at the end of the send queue, and sends what the transport will take. */
void send_queue_add(struct peer *peer, struct request *request);

/* Takes out a request. The transport must not be in the middle of it, unless the peer is lost. */
void send_queue_remove(struct peer *peer, struct request *request);

/* Takes out the send that the transport is in the middle of, and leaves a copy of its packet in its place. */
int send_queue_detach_first(struct peer *peer);

/* Gives every transport the chance to send more. True if one did. */
bool send_queues_push(void);

/* The peer at the other end of a send, or of a matched receive. */
static inline struct peer *request_peer(const struct request *request)
{
    return request->comm->targets->peers[request->entry.source];
}

static inline struct request *request_of_entry(const void *entry)
{
    return CONTAINER_OF(entry, struct request, entry);
}
