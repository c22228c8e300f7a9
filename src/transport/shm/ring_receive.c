/* Reads the rings: a few hot ones on every poll, and the others when their senders ring the doorbell.
 *
 * The sender of a hot ring pays for no fence and no atomic instruction. In return it may miss that the ring
 * has stopped being hot, so a cooling ring is polled for a grace period that is far longer than any store
 * takes to become visible, and a rank that sleeps meanwhile sets a timeout.
 */
#include "base/settings.h"
#include "boot/boot.h"
#include "node/doorbell.h"
#include "os/clock.h"
#include "transport/shm/channel.h"
#include "transport/shm/shm.h"

enum { POLLED_LIMIT = 16 };

#define GRACE MILLISECOND

static struct {
    int count;
    int hand; /* the next to be considered for making room */
    bool is_sleeping;
    struct channel *channels[POLLED_LIMIT];
} polled;

void channel_publish_position(struct channel *channel)
{
    struct ring *ring = channel->reader.ring;
    channel->publish_at = channel->reader.position + shm_layout.ring_capacity / 4;
    /* Orders the use of records and blocks before their reuse. */
    atomic_store_explicit(&ring->read_position, channel->reader.position, memory_order_release);
    /* Orders the position before the look at whether the writer waits for it. */
    full_fence();
    if (atomic_load_explicit(&ring->writer_waits, memory_order_relaxed)) {
        atomic_store_explicit(&ring->writer_waits, false, memory_order_relaxed);
        doorbell_ring(boot.local_rank, channel->local_rank);
    }
}

/* True if that ended its packet. */
static NEVER_INLINE bool deliver_piece(struct channel *channel, const struct record *record, uint32_t stamp)
{
    const struct fragment *fragment = (const struct fragment *)record->body;
    const char *data = channel_open_fragment(channel, fragment);
    bool is_whole = fragment->bytes == fragment->packet_length;
    if (is_whole) {
        transport_callbacks.packet_arrived(channel->peer, &record->header, data, fragment->bytes);
    } else {
        if (stamp_type(stamp) == RECORD_FIRST)
            transport_callbacks.packet_begin(channel->peer, &record->header, fragment->packet_length);
        transport_callbacks.packet_continue(channel->peer, data, fragment->bytes);
    }
    channel_close_fragment(channel, fragment);
    return is_whole || channel->peer->reception.position == fragment->packet_length;
}

/* Stops after one lap, so that a fast sender cannot keep the caller here. It also stops after a long packet:
 * the caller's wait may be over, and the next one costs a copy less once its receive is posted. False if any
 * is left. */
static bool drain(struct channel *channel, uint32_t stamp)
{
    struct ring_cursor *reader = &channel->reader;
    uint64_t end = reader->position + reader->offset_mask;
    do {
        const struct record *record = ring_record_at(reader, reader->position);
        if (likely(stamp_type(stamp) == RECORD_WHOLE))
            transport_callbacks.packet_arrived(channel->peer, &record->header, record->body,
                                               stamp_length(stamp));
        else if (deliver_piece(channel, record, stamp))
            end = 0;
        channel_advance(channel, stamp);
        stamp = ring_peek(reader);
    } while (stamp && reader->position < end);
    return !stamp;
}

static void set_heat(struct channel *channel, enum heat heat)
{
    channel->heat = heat;
    atomic_store_explicit(&channel->reader.ring->is_polled, heat == HEAT_HOT, memory_order_relaxed);
}

/* Takes a polled ring one step toward being cold. True if it has left the set. */
static bool cool(int index, int64_t now)
{
    struct channel *channel = polled.channels[index];
    if (channel->heat == HEAT_HOT) {
        set_heat(channel, HEAT_COOLING);
        /* Orders the change before the start of the grace period. */
        full_fence();
        channel->cooling_since = clock_now();
    }
    if (now - channel->cooling_since < GRACE)
        return false;
    channel->heat = HEAT_COLD;
    polled.channels[index] = polled.channels[--polled.count];
    if (ring_peek(&channel->reader))
        doorbell_ring(channel->local_rank, boot.local_rank);
    return true;
}

/* The clock algorithm: a ring goes if nothing came through it since the hand last passed. */
static bool make_room(void)
{
    polled.hand = (polled.hand + 1) % POLLED_LIMIT;
    struct channel *candidate = polled.channels[polled.hand];
    bool is_idle = candidate->position_last_seen == candidate->reader.position;
    candidate->position_last_seen = candidate->reader.position;
    return is_idle && cool(polled.hand, clock_now());
}

static void heat_up(struct channel *channel)
{
    if (polled.is_sleeping || boot.is_oversubscribed || settings.wakeups == WAKEUPS_STRICT)
        return;
    if (channel->heat == HEAT_COLD) {
        if (polled.count == POLLED_LIMIT && !make_room())
            return;
        polled.channels[polled.count++] = channel;
    }
    set_heat(channel, HEAT_HOT);
}

static void serve_sender(int local_rank)
{
    struct channel *channel = channel_at(local_rank);
    if (!channel)
        error_fatal("out of memory for a channel from rank %d", boot.local_ranks[local_rank]);
    uint32_t stamp = ring_peek(&channel->reader);
    if (stamp && !drain(channel, stamp))
        doorbell_ring(local_rank, boot.local_rank);
    if (channel->heat != HEAT_HOT)
        heat_up(channel);
}

bool shm_poll(void)
{
    bool has_progressed = false;
    for (int index = 0; index < polled.count; index++) {
        struct channel *channel = polled.channels[index];
        uint32_t stamp = ring_peek(&channel->reader);
        if (stamp) {
            drain(channel, stamp);
            has_progressed = true;
        }
    }
    if (likely(!doorbell_has_rung()))
        return has_progressed;
    doorbell_take(serve_sender);
    return true;
}

int64_t shm_prepare_sleep(void)
{
    polled.is_sleeping = true;
    int64_t now = clock_now();
    for (int index = polled.count - 1; index >= 0; index--)
        cool(index, now);
    return polled.count > 0 ? GRACE : FOREVER;
}

void shm_wake_up(void)
{
    polled.is_sleeping = false;
}
