#include "coll/schedule/scratch.h"

#include <stdlib.h>

/* Chunks that may be kept have a power of two as their capacity, and a shelf for each. */
enum { LEAST_SHELF = 10, KEPT_BITS = 25, KEPT_LIMIT = 1 << KEPT_BITS };

struct chunk {
    struct chunk *next;
    int64_t capacity;
    _Alignas(CACHE_LINE) char memory[];
};

static struct chunk *shelves[KEPT_BITS + 1];
static int64_t kept_bytes;

static int shelf_for(int64_t bytes)
{
    return 64 - __builtin_clzll(maximum(bytes, 1 << LEAST_SHELF) - 1);
}

static struct chunk *chunk_create(int64_t capacity)
{
    void *memory;
    if (posix_memalign(&memory, CACHE_LINE, sizeof(struct chunk) + capacity) != 0)
        return NULL;
    struct chunk *chunk = memory;
    chunk->capacity = capacity;
    return chunk;
}

static struct chunk *chunk_from_shelf(int shelf)
{
    struct chunk *chunk = shelves[shelf];
    if (!chunk)
        return chunk_create(INT64_C(1) << shelf);
    shelves[shelf] = chunk->next;
    kept_bytes -= chunk->capacity;
    return chunk;
}

void *scratch_take_chunk(struct scratch *scratch, int64_t bytes)
{
    struct chunk *chunk = bytes > KEPT_LIMIT ? chunk_create(bytes) : chunk_from_shelf(shelf_for(bytes));
    if (!chunk)
        return NULL;
    chunk->next = scratch->chunks;
    scratch->chunks = chunk;
    return chunk->memory;
}

/* The largest go first, so one huge collective does not keep out the chunks of all later ones. */
static void trim_shelves(void)
{
    for (int shelf = KEPT_BITS; kept_bytes > KEPT_LIMIT; shelf--)
        while (shelves[shelf] && kept_bytes > KEPT_LIMIT)
            free(chunk_from_shelf(shelf));
}

void scratch_return_chunks(struct scratch *scratch)
{
    while (scratch->chunks) {
        struct chunk *chunk = scratch->chunks;
        scratch->chunks = chunk->next;
        if (chunk->capacity > KEPT_LIMIT) {
            free(chunk);
            continue;
        }
        struct chunk **shelf = &shelves[shelf_for(chunk->capacity)];
        chunk->next = *shelf;
        *shelf = chunk;
        kept_bytes += chunk->capacity;
    }
    trim_shelves();
}
