/* Counters that a long run takes past the width of an int, or makes wrap. Each starts just below that point.
 *
 * sources: src/base/slab.c
 */
#include "base/slab.h"
#include "transport/ring.h"

#undef LENGTH_OF
#include "check.h"

enum { RING_CAPACITY = KIB, LONGEST_BODY = 200, LAPS_IN_A_STAMP = 1 << 15, RECORDS = 2000 };

/* A program that gets a group in a loop and frees only some of the handles keeps those that it holds. */
static void test_handles(int64_t held)
{
    struct shared_object *group = object_create(OBJECT_GROUP, sizeof *group);
    CHECK(group);
    group->handles = held;
    for (int round = 0; round < 4; round++)
        shared_object_open(group);
    for (int round = 0; round < 4; round++) {
        shared_object_close(group);
        CHECK(object_find(OBJECT_GROUP, object_index(group)));
    }
    CHECK_EQUAL(group->handles, held);
}

/* Every word of the body looks like a stamp of the next lap. */
static void pass_record(struct ring_writer *writer, struct ring_cursor *reader, uint32_t length)
{
    writer->limit = reader->position + RING_CAPACITY - CACHE_LINE;
    struct record *record = ring_reserve(writer, length);
    CHECK(record);
    uint32_t forgery = ring_lap(reader, reader->position + RING_CAPACITY) << STAMP_LAP_SHIFT;
    for (uint32_t offset = 0; offset < length; offset += sizeof forgery)
        memcpy(record->body + offset, &forgery, sizeof forgery);
    CHECK_EQUAL(ring_peek(reader), 0);
    ring_publish(writer, record, RECORD_WHOLE, length);
    uint32_t stamp = ring_peek(reader);
    CHECK(stamp && ring_record_at(reader, reader->position) == record);
    CHECK_EQUAL(stamp_length(stamp), length);
    reader->position = ring_next_position(reader, length);
}

static void test_ring(uint64_t boundary)
{
    size_t bytes = sizeof(struct ring) + 2 * (size_t)RING_CAPACITY;
    struct ring *ring = aligned_alloc(_Alignof(struct ring), bytes);
    CHECK(ring);
    struct ring_cursor reader = {.ring = memset(ring, 0, bytes),
                                 .position = boundary - 4 * (uint64_t)RING_CAPACITY,
                                 .offset_mask = RING_CAPACITY - 1,
                                 .lap_shift = __builtin_ctz(RING_CAPACITY)};
    struct ring_writer writer = {.cursor = reader};
    uint64_t random = test_seed();
    for (int record = 0; record < RECORDS; record++)
        pass_record(&writer, &reader, random_below(&random, LONGEST_BODY));
    CHECK(reader.position > boundary);
    free(ring);
}

int main(void)
{
    test_handles(INT32_MAX - 1);
    test_handles(UINT32_MAX - 1);
    test_ring((uint64_t)RING_CAPACITY * LAPS_IN_A_STAMP);
    test_ring((uint64_t)RING_CAPACITY * LAPS_IN_A_STAMP * 2);
    test_ring(UINT64_C(1) << 32);
    return 0;
}
