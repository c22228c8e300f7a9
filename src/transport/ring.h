/* A ring of records in shared memory, with one writer and one reader: the whole fast path.
 *
 * A record starts on a cache line, and its first word, the stamp, is written last. The reader polls that
 * word, so a short message costs one cache line in all. The reader never writes to the records; it publishes
 * its position now and then, and the writer reads that only when the room that it knew of is used up.
 *
 * Invariants:
 * - Positions only grow. The offset of a position is its remainder by the capacity, a power of two.
 * - A record never wraps. One that crosses the end runs on into slack, and the next starts a new lap.
 * - A stamp holds its lap, so last lap's records are not mistaken for new ones. Nor are last lap's bodies:
 *   before it publishes a record, the writer clears the word where the next will start if that looks like
 *   a stamp.
 */
#pragma once

#include <stdatomic.h>

#include "memory/copy.h"
#include "wire/packet_header.h"

enum record_type {
    RECORD_WHOLE, /* a packet whose body follows the header */
    RECORD_FIRST, /* a packet's header and first piece */
    RECORD_PIECE,
};

/* A stamp is, from the top: the lap, the type, and the length of what follows the header. */
enum { STAMP_LAP_SHIFT = 16, STAMP_TYPE_SHIFT = 14, STAMP_LENGTH_MASK = (1 << STAMP_TYPE_SHIFT) - 1 };

/* How far ahead each end fetches lines. */
enum { WRITER_LEAD = 4 * CACHE_LINE, READER_LEAD = CACHE_LINE };

struct record {
    _Atomic uint32_t stamp;
    struct header header;
    _Alignas(8) char body[];
};

/* The parts are two lines apart, since CPUs fetch lines in pairs. */
struct ring {
    /* The reader is polling this ring, so the writer need not ring the doorbell. Seldom changes. */
    _Alignas(2 * CACHE_LINE) _Atomic bool is_polled;

    _Alignas(2 * CACHE_LINE) _Atomic uint64_t read_position;
    _Atomic bool writer_waits;

    _Alignas(2 * CACHE_LINE) char records[];
};

/* One end's position in a ring. */
struct ring_cursor {
    struct ring *ring;
    uint64_t position;
    uint32_t offset_mask;
    uint32_t lap_shift;
};

struct ring_writer {
    struct ring_cursor cursor;
    uint64_t limit; /* records may extend up to this position */
};

static inline uint64_t ring_record_size(uint64_t length)
{
    return (sizeof(struct record) + length + CACHE_LINE - 1) & -(uint64_t)CACHE_LINE;
}

static inline struct record *ring_record_at(const struct ring_cursor *cursor, uint64_t position)
{
    return (struct record *)(cursor->ring->records + (position & cursor->offset_mask));
}

/* Is never zero, which is what new memory and a cleared word hold. */
static inline uint32_t ring_lap(const struct ring_cursor *cursor, uint64_t position)
{
    return (uint16_t)(position >> cursor->lap_shift | 0x8000);
}

static inline uint64_t ring_next_position(const struct ring_cursor *cursor, uint64_t length)
{
    uint64_t next = cursor->position + ring_record_size(length);
    uint64_t next_lap = (cursor->position | cursor->offset_mask) + 1;
    return next < next_lap ? next : next_lap;
}

/* The record to fill, or NULL if there is no room that the writer knows of. */
static inline struct record *ring_reserve(const struct ring_writer *writer, uint64_t length)
{
    if (unlikely(writer->cursor.position + ring_record_size(length) > writer->limit))
        return NULL;
    return ring_record_at(&writer->cursor, writer->cursor.position);
}

/* Takes lines from the reader before they are needed, but never the one that it polls. A record is likely to
 * be as long as the one before it. */
static inline void ring_prepare_next(const struct ring_cursor *cursor, uint32_t length)
{
    uint64_t size = ring_record_size(length);
    if (size == CACHE_LINE)
        prefetch_for_writing((uintptr_t)ring_record_at(cursor, cursor->position + WRITER_LEAD));
    for (uint64_t offset = CACHE_LINE; offset < size; offset += CACHE_LINE)
        prefetch_for_writing((uintptr_t)ring_record_at(cursor, cursor->position) + offset);
}

static inline void ring_publish(struct ring_writer *writer, struct record *record, enum record_type type,
                                uint32_t length)
{
    struct ring_cursor *cursor = &writer->cursor;
    uint32_t stamp =
        ring_lap(cursor, cursor->position) << STAMP_LAP_SHIFT | type << STAMP_TYPE_SHIFT | length;
    uint64_t next = ring_next_position(cursor, length);
    _Atomic uint32_t *next_stamp = &ring_record_at(cursor, next)->stamp;
    if (unlikely(atomic_load_explicit(next_stamp, memory_order_relaxed) >> STAMP_LAP_SHIFT ==
                 ring_lap(cursor, next)))
        atomic_store_explicit(next_stamp, 0, memory_order_relaxed);
    /* Orders the record's contents, and the clearing above, before the stamp. */
    atomic_store_explicit(&record->stamp, stamp, memory_order_release);
    cursor->position = next;
    ring_prepare_next(cursor, length);
}

/* Whether a writer that has just published must ring the doorbell. There is no fence between the stamp and
 * this load, so a reader that stops polling keeps looking at the ring for a grace period. */
static inline bool ring_needs_doorbell(const struct ring_writer *writer)
{
    atomic_signal_fence(memory_order_seq_cst);
    return !atomic_load_explicit(&writer->cursor.ring->is_polled, memory_order_relaxed);
}

/* The stamp of the next record, or zero if it has not been published. */
static inline uint32_t ring_peek(const struct ring_cursor *reader)
{
    /* Orders the stamp before the record's contents. */
    uint32_t stamp =
        atomic_load_explicit(&ring_record_at(reader, reader->position)->stamp, memory_order_acquire);
    return stamp >> STAMP_LAP_SHIFT == ring_lap(reader, reader->position) ? stamp : 0;
}

static inline void ring_read_ahead(const struct ring_cursor *reader)
{
    __builtin_prefetch(ring_record_at(reader, reader->position + READER_LEAD));
}

static inline enum record_type stamp_type(uint32_t stamp)
{
    return (uint16_t)stamp >> STAMP_TYPE_SHIFT;
}

static inline uint32_t stamp_length(uint32_t stamp)
{
    return stamp & STAMP_LENGTH_MASK;
}
