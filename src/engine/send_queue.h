/* Each peer's queue of what waits to be sent, and of what its transport has in flight.
 *
 * Requests send their packets in the order of the queue. One that has more to send goes to the back after
 * each segment, so short messages pass between the segments of a long one.
 */
#pragma once

#include "engine/request.h"

/* The peers for which peer_is_sending holds. */
extern INTERNAL struct list sending_peers;

static inline bool peer_is_sending(const struct peer *peer)
{
    return peer->send_queue.first || peer->packets_in_flight > 0;
}

/* Puts a send or a packet at the end of the queue, and sends what the transport will take. */
void send_queue_add(struct peer *peer, struct request *request);

/* Takes out a request. The transport must not be in the middle of it, unless the peer is lost. */
void send_queue_remove(struct peer *peer, struct request *request);

/* Takes out the send that the transport is in the middle of, and leaves a copy of its packet in its place. */
int send_queue_detach_first(struct peer *peer);

/* For a peer that has another transport now, with other limits and keys. A message of which nothing has been
 * sent chooses its protocol again. */
void send_queue_reconsider_first(struct peer *peer);

/* The transport calls this when the oldest packet in flight has been sent. */
void send_queue_complete_oldest(struct peer *peer);

/* Ends all that is queued or in flight. */
void send_queue_fail(struct peer *peer, int error);

/* Gives every transport the chance to send more. True if one did. */
bool send_queues_push(void);
