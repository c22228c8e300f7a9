/* This process's view of its two rings with one local peer. */
#pragma once

#include "node/single_copy.h"
#include "node/store_choice.h"
#include "transport/shm/exchange_buffers.h"
#include "transport/shm/shared_layout.h"
#include "transport/transport.h"

enum { NOT_IN_POOL = -1 };

/* The body of a RECORD_FIRST or RECORD_PIECE. Bytes that lie neither in an exchange buffer nor in the pool
 * follow. */
struct fragment {
    int64_t packet_length;
    int32_t bytes;
    int32_t exchange_buffer;
    int32_t offset; /* in the sender's pool */
    _Alignas(8) char data[];
};

enum heat {
    HEAT_COLD,    /* read when the doorbell rings */
    HEAT_HOT,     /* polled; the sender rings no doorbell */
    HEAT_COOLING, /* still polled, since the sender may not have seen yet that it must ring */
};

struct channel {
    /* Receiving. */
    struct ring_cursor reader;
    uint64_t publish_at; /* the position at which the sender is next told how far the reader got */
    struct peer *peer;
    int local_rank;
    enum heat heat;
    uint64_t position_last_seen; /* by the search for an idle hot ring */
    int64_t cooling_since;

    /* Sending; the writer itself is in the peer. The blocks that it has lent form a queue. */
    int oldest_block;
    int newest_block;
    int block_count;
    int newest_used; /* bytes */
    struct link borrower;
    struct store_choice store_choice;

    enum single_copy_state single_copy;
};

/* Made on first use. NULL if memory ran out. */
struct channel *channel_at(int local_rank);

void channel_publish_position(struct channel *channel);

static inline const char *channel_open_fragment(const struct channel *channel,
                                                const struct fragment *fragment)
{
    if (fragment->exchange_buffer != NO_EXCHANGE_BUFFER)
        return shm_exchange_buffer(fragment->exchange_buffer);
    return fragment->offset == NOT_IN_POOL ? fragment->data
                                           : shm_pool(channel->local_rank) + fragment->offset;
}

/* Its bytes have been read. A block of the pool goes back with the next step past a record. */
static inline void channel_close_fragment(struct channel *channel, const struct fragment *fragment)
{
    if (fragment->exchange_buffer == NO_EXCHANGE_BUFFER)
        channel->publish_at = 0;
    exchange_buffer_keep(fragment->exchange_buffer);
}

/* Steps past the record that has been read. */
static inline void channel_advance(struct channel *channel, uint32_t stamp)
{
    channel->reader.position = ring_next_position(&channel->reader, stamp_length(stamp));
    if (unlikely(channel->reader.position >= channel->publish_at))
        channel_publish_position(channel);
}

/* The parts of the transport. */
extern INTERNAL const struct remote_access shm_remote_access;
enum send_result shm_send(struct peer *peer);
int64_t shm_prepare_sleep(void);
void shm_wake_up(void);
