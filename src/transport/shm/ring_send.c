/* Writes packets into a ring: whole if they are short, else in pieces that the receiver copies out while the
 * next ones are copied in. */
#include "boot/boot.h"
#include "node/doorbell.h"
#include "transport/shm/block_pool.h"
#include "transport/shm/shm.h"

void shm_ring_doorbell(struct peer *peer)
{
    const struct channel *channel = peer->link;
    doorbell_ring(boot.local_rank, channel->local_rank);
}

/* The last line stays free, since publishing a record may clear the word after it. */
static struct record *reserve(struct ring_writer *writer, int64_t length)
{
    struct record *record = ring_reserve(writer, length);
    if (likely(record))
        return record;
    /* Orders the reader's use of the records before they are overwritten. */
    uint64_t read = atomic_load_explicit(&writer->cursor.ring->read_position, memory_order_acquire);
    writer->limit = read + shm_layout.ring_capacity - CACHE_LINE;
    return ring_reserve(writer, length);
}

static bool write_whole(struct peer *peer)
{
    struct transmission *transmission = &peer->transmission;
    int64_t bytes = transmission->body.bytes;
    struct record *record = reserve(&peer->ring, bytes);
    if (!record)
        return false;
    transmission_read(transmission, 0, record->body, bytes);
    record->header = transmission->header;
    ring_publish(&peer->ring, record, RECORD_WHOLE, bytes);
    return true;
}

/* Copies the next piece to where the reader will find it. False if there is no room. A peer that holds no
 * block and can get none is served through its ring alone, so that it never depends on whether others are
 * reading. */
static bool fill_fragment(struct channel *channel, struct fragment *fragment,
                          const struct transmission *transmission)
{
    const struct payload *body = &transmission->body;
    int64_t position = transmission->layout_offset + transmission->progress;
    int32_t bytes = (int32_t)minimum(body->bytes - transmission->progress, BLOCK_SIZE);
    int exchange_buffer = exchange_buffer_take();
    int offset = exchange_buffer == NO_EXCHANGE_BUFFER ? pool_lend(channel, bytes) : NOT_IN_POOL;
    if (exchange_buffer != NO_EXCHANGE_BUFFER) {
        payload_read(body, position, shm_exchange_buffer(exchange_buffer), bytes);
    } else if (offset != NOT_IN_POOL) {
        store_choice_write(&channel->store_choice, shm_pool(boot.local_rank) + offset, body, position, bytes);
    } else if (channel->block_count == 0) {
        bytes = (int32_t)minimum(bytes, shm_layout.ring_body_limit - (int64_t)sizeof *fragment);
        payload_read(body, position, fragment->data, bytes);
    } else {
        return false;
    }
    *fragment = (struct fragment){body->bytes, bytes, exchange_buffer, offset};
    return true;
}

static bool write_piece(struct peer *peer)
{
    struct transmission *transmission = &peer->transmission;
    struct record *record = reserve(&peer->ring, shm_layout.ring_body_limit);
    struct fragment *fragment = record ? (struct fragment *)record->body : NULL;
    if (!fragment || !fill_fragment(peer->link, fragment, transmission))
        return false;
    bool is_inline = fragment->exchange_buffer == NO_EXCHANGE_BUFFER && fragment->offset == NOT_IN_POOL;
    enum record_type type = transmission->progress == 0 ? RECORD_FIRST : RECORD_PIECE;
    transmission->progress += fragment->bytes;
    record->header = transmission->header;
    ring_publish(&peer->ring, record, type, sizeof *fragment + (is_inline ? fragment->bytes : 0));
    return true;
}

static bool write_all(struct peer *peer)
{
    struct transmission *transmission = &peer->transmission;
    bool is_whole = transmission->body.bytes <= shm_layout.ring_body_limit;
    do {
        if (!(is_whole ? write_whole(peer) : write_piece(peer)))
            return false;
        if (ring_needs_doorbell(&peer->ring))
            shm_ring_doorbell(peer);
    } while (!is_whole && transmission->progress < transmission->body.bytes);
    return true;
}

enum send_result shm_send(struct peer *peer)
{
    if (write_all(peer))
        return SEND_DONE;
    struct ring *ring = peer->ring.cursor.ring;
    if (atomic_load_explicit(&ring->writer_waits, memory_order_relaxed))
        return SEND_BLOCKED;
    atomic_store_explicit(&ring->writer_waits, true, memory_order_relaxed);
    /* Orders the request for a wake-up before another look at the reader's position. */
    full_fence();
    return write_all(peer) ? SEND_DONE : SEND_BLOCKED;
}
