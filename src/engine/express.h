/* The fast path of a blocking receive: no request and no queue, straight from the sender's ring. */
#pragma once

#include "engine/message.h"
#include "transport/shm/channel.h"

enum { EXPRESS_SPINS = 100, EXPRESS_RECEIVES_IN_A_ROW = 256 };

/* The ring in which the receive's message must be the next match, if the queues have no say in that. Every so
 * often there is none, so that the rest of the engine gets its turn. */
static ALWAYS_INLINE struct channel *express_channel(const struct envelope *envelope)
{
    const struct peer *peer = envelope->comm->peers[envelope->rank];
    const struct lane_queues *queues = &envelope->comm->lanes[envelope->lane];
    if (!peer || peer->ring_body_limit < 0 || match_first(&queues->posted) ||
        match_first(&queues->unexpected))
        return NULL;
    struct channel *channel = peer->link;
    bool is_turn_of_others = peer->packets_received % EXPRESS_RECEIVES_IN_A_ROW == 0;
    return channel->heat == HEAT_HOT && !is_turn_of_others ? channel : NULL;
}

/* Spins very briefly for a short message from a given rank. `*bytes` is the least length to accept, and then
 * the one that came. False if nothing was taken. */
static ALWAYS_INLINE bool receive_express(const struct envelope *envelope, const struct payload *payload,
                                          int *tag, int64_t *bytes)
{
    struct channel *channel = payload->layout ? NULL : express_channel(envelope);
    if (!channel)
        return false;
    uint32_t stamp = ring_peek(&channel->reader);
    for (int spin = 0; !stamp; spin++) {
        if (spin == EXPRESS_SPINS)
            return false;
        cpu_relax();
        stamp = ring_peek(&channel->reader);
    }
    const struct record *record = ring_record_at(&channel->reader, channel->reader.position);
    const struct header *header = &record->header;
    const struct comm *comm = envelope->comm;
    int64_t least = *bytes;
    *bytes = stamp_length(stamp);
    *tag = header->tag;
    if (unlikely(stamp_type(stamp) != RECORD_WHOLE || header->kind != PACKET_EAGER ||
                 header->lane != envelope->lane || header->slot != object_index(comm) ||
                 header->generation != comm->generation ||
                 (*tag != envelope->tag && envelope->tag != MPI_ANY_TAG) || *bytes > payload->bytes ||
                 *bytes < least))
        return false;
    copy_bytes(payload->address, record->body, *bytes);
    channel_advance(channel, stamp);
    channel->peer->packets_received++;
    counters.messages_received++;
    counters.bytes_received += *bytes;
    return true;
}
