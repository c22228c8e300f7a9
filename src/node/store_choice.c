#include "node/store_choice.h"

#include "memory/copy.h"
#include "os/clock.h"

enum { LEAST_TO_BYPASS = 4 * KIB, PACKED_AT_ONCE = 4 * KIB };
/* A prime, so that trials fall on all positions in a message and in a pool. */
enum { PIECES_BETWEEN_TRIALS = 61, VOTE_LIMIT = 3 };

/* The reader of bypassed data waits for memory, which the writer's time does not show. */
enum { LEAD_IN_PERCENT = 110 };

static void write_cached(char *to, const struct payload *from, int64_t position, int64_t bytes)
{
    if (from->layout)
        datatype_gather(from->layout, from->address, position, to, bytes);
    else
        copy_overwriting(to, address_add(from->address, position), bytes);
}

static void write_bypassing(char *to, const struct payload *from, int64_t position, int64_t bytes)
{
    if (!from->layout)
        copy_bypassing(to, address_add(from->address, position), bytes);
    for (int64_t done = 0; from->layout && done < bytes; done += PACKED_AT_ONCE) {
        _Alignas(CACHE_LINE) char packed[PACKED_AT_ONCE];
        int64_t length = minimum(bytes - done, PACKED_AT_ONCE);
        datatype_gather(from->layout, from->address, position + done, packed, length);
        copy_bypassing(to + done, packed, length);
    }
    copy_end_bypassing();
}

static NEVER_INLINE void run_trial(struct store_choice *store_choice, bool bypasses, char *to,
                                   const struct payload *from, int64_t position, int64_t bytes)
{
    int64_t start = clock_now();
    (bypasses ? write_bypassing : write_cached)(to, from, position, bytes);
    /* Stores that are still buffered belong to the time. */
    full_fence();
    int64_t time = (clock_now() - start) * MIB / bytes;
    if (!bypasses)
        store_choice->cached_time = time;
    else if (100 * store_choice->cached_time > LEAD_IN_PERCENT * time)
        store_choice->votes += store_choice->votes < VOTE_LIMIT;
    else
        store_choice->votes -= store_choice->votes > 1 - VOTE_LIMIT;
}

void store_choice_write(struct store_choice *store_choice, char *to, const struct payload *from,
                        int64_t position, int64_t bytes)
{
    if (!COPY_CAN_BYPASS || bytes < LEAST_TO_BYPASS) {
        write_cached(to, from, position, bytes);
        return;
    }
    uint32_t pieces_left = PIECES_BETWEEN_TRIALS - 1 - store_choice->pieces++ % PIECES_BETWEEN_TRIALS;
    if (unlikely(pieces_left < 2))
        run_trial(store_choice, pieces_left == 0, to, from, position, bytes);
    else if (store_choice->votes > 0)
        write_bypassing(to, from, position, bytes);
    else
        write_cached(to, from, position, bytes);
}
