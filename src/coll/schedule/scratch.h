/* Scratch memory, which lasts as long as one collective. The first bytes are inside the struct. The rest
 * comes in chunks that later collectives reuse, so that a long one does not fault its pages in every time. */
#pragma once

#include "os/compiler.h"

enum { SCRATCH_INLINE_BYTES = 1024, SCRATCH_ALIGNMENT = 16 };

struct gpu;

struct scratch {
    int64_t used;
    struct chunk *chunks;
    _Alignas(SCRATCH_ALIGNMENT) char inline_bytes[SCRATCH_INLINE_BYTES];
};

void *scratch_take_chunk(struct scratch *scratch, int64_t bytes);
int scratch_take_on_gpu(struct scratch *scratch, struct gpu *gpu, int64_t bytes, char **memory);
void scratch_return_chunks(struct scratch *scratch);

static inline void scratch_open(struct scratch *scratch)
{
    scratch->used = 0;
    scratch->chunks = NULL;
}

/* Aligned for any type. NULL if memory ran out. */
static inline void *scratch_take(struct scratch *scratch, int64_t bytes)
{
    if (bytes > SCRATCH_INLINE_BYTES - scratch->used)
        return scratch_take_chunk(scratch, bytes);
    char *memory = scratch->inline_bytes + scratch->used;
    scratch->used += (bytes + SCRATCH_ALIGNMENT - 1) & -SCRATCH_ALIGNMENT;
    return memory;
}

static inline void scratch_close(struct scratch *scratch)
{
    if (scratch->chunks)
        scratch_return_chunks(scratch);
}
