/* Memory that lasts as long as one collective. A little is at hand in the struct itself. The rest comes in
 * chunks that are kept for later collectives, so that a long one does not fault its pages in every time. */
#pragma once

#include "os/compiler.h"

enum { SCRATCH_AT_HAND = 1024, SCRATCH_ALIGNMENT = 16 };

struct scratch {
    int64_t used;
    struct chunk *chunks;
    _Alignas(SCRATCH_ALIGNMENT) char at_hand[SCRATCH_AT_HAND];
};

void *scratch_take_chunk(struct scratch *scratch, int64_t bytes);
void scratch_return_chunks(struct scratch *scratch);

static inline void scratch_open(struct scratch *scratch)
{
    scratch->used = 0;
    scratch->chunks = NULL;
}

/* Aligned for any type. NULL if memory ran out. */
static inline void *scratch_take(struct scratch *scratch, int64_t bytes)
{
    if (bytes > SCRATCH_AT_HAND - scratch->used)
        return scratch_take_chunk(scratch, bytes);
    char *memory = scratch->at_hand + scratch->used;
    scratch->used += (bytes + SCRATCH_ALIGNMENT - 1) & -SCRATCH_ALIGNMENT;
    return memory;
}

static inline void scratch_close(struct scratch *scratch)
{
    if (scratch->chunks)
        scratch_return_chunks(scratch);
}
