/* The fast path of a short receive from a peer that has no ring: polls that peer's transport alone, and takes
 * the message as it arrives, with no request. */
#pragma once

#include "engine/message.h"

/* A longer message may come in pieces, and would be copied twice if no receive were posted. */
enum { POLLED_RECEIVE_LIMIT = KIB };

struct polled_receive {
    const struct envelope *envelope;
    const struct payload *payload;
    uint64_t position; /* the peer's count of packets; any other packet may have matched first */
    int64_t bytes;     /* the least length to accept, and then the one that came */
    int tag;
    bool is_complete;
};

/* As receive_fast_path, but for any rank of an envelope. */
bool receive_by_polling(const struct envelope *envelope, const struct payload *payload, int *tag,
                        int64_t *bytes);

/* For a packet from a peer that has a polled receive. False if that does not take it. */
static inline bool polled_receive_take(struct peer *peer, const struct header *header, const void *body,
                                       int64_t length)
{
    struct polled_receive *receive = peer->polled_receive;
    if (unlikely(peer->packets_received != receive->position || header->kind != PACKET_EAGER ||
                 !envelope_accepts(receive->envelope, header) || length > receive->payload->bytes ||
                 length < receive->bytes))
        return false;
    receive->tag = header->tag;
    receive->bytes = length;
    receive->is_complete = true;
    peer->packets_received++;
    counters.messages_received++;
    counters.bytes_received += length;
    copy_bytes(receive->payload->address, body, length);
    return true;
}
