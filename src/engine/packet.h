/* Packets that a handler acts on when they arrive, with no matching. They keep their order with everything
 * else that goes to the same peer, and are not subject to flow control, so keep their bodies short. */
#pragma once

#include "engine/callbacks.h"
#include "engine/comm_state.h"
#include "transport/shm/shm.h"

/* A header that the target's handler can pass to comm_find, with this process's rank as its source. */
static inline struct header packet_header(enum packet_kind kind, const struct comm *comm, int target)
{
    struct comm_id id = comm_id_at(comm, target);
    return header_with_envelope(kind, 0, id.generation, id.slot, comm->rank, 0);
}

/* Sends a packet whose body the caller has written into a record of the peer's ring. */
static ALWAYS_INLINE void packet_publish(struct peer *peer, struct record *record,
                                         const struct header *header, int64_t length)
{
    record->header.words[0] = header->words[0];
    record->header.words[1] = header->words[1];
    ring_publish(&peer->ring, record, RECORD_WHOLE, length);
    peer->packets_sent++;
    if (unlikely(ring_needs_doorbell(&peer->ring)))
        shm_ring_doorbell(peer);
}

/* A request for a peer's send queue, which frees itself once it has left. NULL if memory ran out. */
struct request *packet_create(const struct header *header, const struct payload *body);

/* Sends the packet now, or queues a copy. */
int packet_send(struct peer *peer, const struct header *header, const void *body, int64_t length);
