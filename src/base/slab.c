#include "base/slab.h"

#include <stdlib.h>
#include <string.h>

#include "base/assert.h"

struct slab slabs[OBJECT_KINDS];

/* Never grows, since queries read it without the lock. Only the pages in use cost memory. */
char *slab_chunks[1 << (OBJECT_INDEX_BITS - SLAB_CHUNK_BITS)][OBJECT_KINDS];

static const uint32_t predefined_counts[OBJECT_KINDS] = OBJECT_PREDEFINED_COUNTS;

/* Gives the next index memory, and marks it vacant. */
static struct vacancy *extend(enum object_kind kind, size_t size)
{
    struct slab *slab = &slabs[kind];
    uint32_t index = atomic_load_explicit(&slab->used, memory_order_relaxed);
    if (index > OBJECT_INDEX_MASK)
        return NULL;
    if (index == 0)
        slab->object_size = size;
    ASSERT(slab->object_size == size);
    char **chunk = &slab_chunks[index >> SLAB_CHUNK_BITS][kind];
    if (!*chunk)
        *chunk = aligned_alloc(CACHE_LINE, size << SLAB_CHUNK_BITS);
    if (!*chunk)
        return NULL;
    struct vacancy *vacancy = memset(object_at(kind, index), 0, size);
    vacancy->object.id = OBJECT_VACANT | (uint32_t)kind << OBJECT_INDEX_BITS | index;
    atomic_store_explicit(&slab->used, index + 1, memory_order_release);
    return vacancy;
}

static bool reserve_predefined(enum object_kind kind, size_t size)
{
    while (!object_has_memory(kind, predefined_counts[kind] - 1))
        if (!extend(kind, size))
            return false;
    return true;
}

bool slab_grow(enum object_kind kind, size_t size)
{
    struct vacancy *vacancy = reserve_predefined(kind, size) ? extend(kind, size) : NULL;
    if (!vacancy)
        return false;
    vacancy->next = slabs[kind].vacancies;
    slabs[kind].vacancies = vacancy;
    return true;
}

void *object_create(enum object_kind kind, size_t size)
{
    struct object *object = object_take(kind, size);
    if (object)
        memset(object + 1, 0, size - sizeof *object);
    return object;
}

void *object_predefine(enum object_kind kind, size_t size, uint32_t index)
{
    ASSERT(index < predefined_counts[kind]);
    if (!reserve_predefined(kind, size))
        return NULL;
    struct object *object = memset(object_at(kind, index), 0, size);
    object->id = OBJECT_LIVE | (uint32_t)kind << OBJECT_INDEX_BITS | index;
    return object;
}

void *object_next(enum object_kind kind, uint32_t *index)
{
    while (object_has_memory(kind, ++*index)) {
        void *object = object_find_any(kind, *index);
        if (object)
            return object;
    }
    return NULL;
}
