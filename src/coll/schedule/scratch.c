#include "coll/schedule/scratch.h"

#include "memory/gpu_buffer.h"
#include <stdlib.h>

/* Chunks of up to KEPT_LIMIT bytes are reused, from a free list for each power of two. */
enum { MIN_SIZE_CLASS = 10, KEPT_BITS = 25, KEPT_LIMIT = 1 << KEPT_BITS };

struct chunk {
    struct chunk *next;
    int64_t capacity;
    struct gpu_buffer *on_gpu; /* a chunk of no capacity holds this instead */
    _Alignas(CACHE_LINE) char memory[];
};

static struct chunk *free_lists[KEPT_BITS + 1];
static int64_t kept_bytes;

static int size_class_for(int64_t bytes)
{
    return 64 - __builtin_clzll(maximum(bytes, 1 << MIN_SIZE_CLASS) - 1);
}

static struct chunk *chunk_create(int64_t capacity)
{
    void *memory;
    if (posix_memalign(&memory, CACHE_LINE, sizeof(struct chunk) + capacity) != 0)
        return NULL;
    struct chunk *chunk = memory;
    chunk->capacity = capacity;
    chunk->on_gpu = NULL;
    return chunk;
}

static struct chunk *chunk_take(int size_class)
{
    struct chunk *chunk = free_lists[size_class];
    if (!chunk)
        return chunk_create(INT64_C(1) << size_class);
    free_lists[size_class] = chunk->next;
    kept_bytes -= chunk->capacity;
    return chunk;
}

void *scratch_take_chunk(struct scratch *scratch, int64_t bytes)
{
    struct chunk *chunk = bytes > KEPT_LIMIT ? chunk_create(bytes) : chunk_take(size_class_for(bytes));
    if (!chunk)
        return NULL;
    chunk->next = scratch->chunks;
    scratch->chunks = chunk;
    return chunk->memory;
}

int scratch_take_on_gpu(struct scratch *scratch, struct gpu *gpu, int64_t bytes, char **memory)
{
    struct chunk *chunk = chunk_create(0);
    int error = chunk ? gpu_buffer_take(gpu, BUFFER_ON_DEVICE, bytes, &chunk->on_gpu)
                      : fail_no_memory("the work space of a collective");
    if (error) {
        free(chunk);
        return error;
    }
    chunk->next = scratch->chunks;
    scratch->chunks = chunk;
    *memory = chunk->on_gpu->address;
    return MPI_SUCCESS;
}

/* Frees the largest first, so that one huge collective does not displace the chunks of all later ones. */
static void trim_free_lists(void)
{
    for (int size_class = KEPT_BITS; kept_bytes > KEPT_LIMIT; size_class--)
        while (free_lists[size_class] && kept_bytes > KEPT_LIMIT)
            free(chunk_take(size_class));
}

void scratch_return_chunks(struct scratch *scratch)
{
    while (scratch->chunks) {
        struct chunk *chunk = scratch->chunks;
        scratch->chunks = chunk->next;
        if (chunk->capacity > KEPT_LIMIT || chunk->on_gpu) {
            gpu_buffer_give_back(chunk->on_gpu);
            free(chunk);
            continue;
        }
        struct chunk **list = &free_lists[size_class_for(chunk->capacity)];
        chunk->next = *list;
        *list = chunk;
        kept_bytes += chunk->capacity;
    }
    trim_free_lists();
}
