/* The fast paths of a receive that is waited for: straight from the sender's ring, past the queues. */
#pragma once

#include "engine/message.h"
#include "transport/shm/channel.h"

enum { FAST_PATH_SPINS = 100, FAST_PATH_RECEIVES_IN_A_ROW = 256 };

/* The ring from the envelope's rank, if it is being polled. Every so often there is none, so that the rest of
 * the engine gets its turn. */
static ALWAYS_INLINE struct channel *fast_path_channel(const struct envelope *envelope)
{
    const struct peer *peer = envelope->comm->peers[envelope->rank];
    if (unlikely(!peer || peer->ring_body_limit < 0))
        return NULL;
    struct channel *channel = peer->link;
    bool is_turn_of_others = peer->packets_received % FAST_PATH_RECEIVES_IN_A_ROW == 0;
    return likely(channel->heat == HEAT_HOT && !is_turn_of_others) ? channel : NULL;
}

/* Zero if nothing came. */
static ALWAYS_INLINE uint32_t fast_path_await(const struct channel *channel, int spins)
{
    uint32_t stamp = ring_peek(&channel->reader);
    for (int spin = 0; unlikely(!stamp) && spin < spins; spin++) {
        cpu_relax();
        stamp = ring_peek(&channel->reader);
    }
    return stamp;
}

/* Takes the next packet from the envelope's rank, if that is a message in one piece that fits. No older
 * receive may want it. `*bytes` is the least length to accept, and then the one that came. */
static ALWAYS_INLINE bool fast_path_take(const struct envelope *envelope, const struct payload *payload,
                                         int spins, int *tag, int64_t *bytes)
{
    struct channel *channel = unlikely(payload->layout) ? NULL : fast_path_channel(envelope);
    uint32_t stamp = likely(channel) ? fast_path_await(channel, spins) : 0;
    if (unlikely(!stamp))
        return false;
    const struct record *record = ring_record_at(&channel->reader, channel->reader.position);
    const struct header *header = &record->header;
    int64_t length = stamp_length(stamp);
    const char *body = record->body;
    const struct fragment *fragment = (const struct fragment *)body;
    if (unlikely(stamp_type(stamp) != RECORD_WHOLE)) {
        if (fragment->bytes != fragment->packet_length)
            return false;
        length = fragment->bytes;
        body = channel_open_fragment(channel, fragment);
    }
    if (unlikely(header->kind != PACKET_EAGER || !envelope_accepts(envelope, header) ||
                 length > payload->bytes || length < *bytes))
        return false;
    *tag = header->tag;
    *bytes = length;
    copy_bytes(payload->address, body, length);
    if (unlikely(stamp_type(stamp) != RECORD_WHOLE))
        channel_close_fragment(channel, fragment);
    channel_advance(channel, stamp);
    channel->peer->packets_received++;
    counters.messages_received++;
    counters.bytes_received += length;
    return true;
}

/* For a receive from a given rank, which then needs no request. False if nothing was taken. */
static ALWAYS_INLINE bool receive_fast_path(const struct envelope *envelope, const struct payload *payload,
                                            int spins, int *tag, int64_t *bytes)
{
    const struct lane_queues *queues = &envelope->comm->lanes[envelope->lane];
    return !match_first(&queues->posted) && !match_first(&queues->unexpected) &&
           fast_path_take(envelope, payload, spins, tag, bytes);
}

/* Completes a program's posted receive, if it is the oldest, and names its rank. */
static ALWAYS_INLINE bool receive_fast_path_posted(struct request *request)
{
    struct match_queue *posted = &request->comm->lanes[LANE_USER].posted;
    struct match_entry *entry = &request->entry;
    struct envelope envelope = {request->comm, LANE_USER, entry->source, entry->tag};
    int64_t bytes = 0;
    if (unlikely(match_first(posted) != entry || posted->index || entry->source < 0 ||
                 request->flags != LANE_USER ||
                 !fast_path_take(&envelope, &request->payload, FAST_PATH_SPINS, &entry->tag, &bytes)))
        return false;
    /* With more receives posted, more messages are likely to be there. */
    if (entry->link.next)
        ring_read_ahead(&((struct channel *)request->comm->peers[entry->source]->link)->reader);
    list_remove(&posted->entries, &entry->link);
    counters.posted_receives--;
    request->payload.bytes = bytes;
    request->state = REQUEST_COMPLETE;
    return true;
}
