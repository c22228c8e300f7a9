/* The slab allocator for objects with handles. Each kind has a slab; an object never moves, has a 26-bit
 * index, and starts with a struct object.
 *
 * A handle encodes the index, so any value can be validated without dereferencing it. An object is live while
 * the program may use its handle. After that it is retired, until the library drops its last reference and
 * the slot becomes vacant.
 */
#pragma once

#include <stdatomic.h>

#include "api/indices.h"
#include "os/compiler.h"

enum {
    OBJECT_INDEX_BITS = 26,
    OBJECT_INDEX_MASK = (1 << OBJECT_INDEX_BITS) - 1,
    OBJECT_KIND_MASK = 15,
    OBJECT_LIVE = 1 << 30,
    SLAB_CHUNK_BITS = 10,
    SLAB_CHUNK_MASK = (1 << SLAB_CHUNK_BITS) - 1,
};

#define OBJECT_VACANT (UINT32_C(1) << 31)

struct object {
    uint32_t id; /* from the top: vacant, live, kind, index */
};

/* An object that errors are raised on: a communicator, window, file or session. */
struct owner {
    struct object object;
    struct errhandler *errhandler;
};

/* An object that the program may hold several equal handles to, and the library further references. */
struct shared_object {
    struct object object;
    int64_t handles;    /* a loop that never frees its handles would overflow an int within a minute */
    int64_t references; /* including the handles */
};

struct vacancy {
    struct object object;
    struct vacancy *next;
};

struct slab {
    _Atomic uint32_t used; /* indices below this have memory; queries read it without the lock */
    uint32_t object_size;
    struct vacancy *vacancies;
};

extern INTERNAL struct slab slabs[OBJECT_KINDS];
extern INTERNAL char *slab_chunks[1 << (OBJECT_INDEX_BITS - SLAB_CHUNK_BITS)][OBJECT_KINDS];

/* A live object, zeroed after its header. NULL if memory ran out. Each kind always passes the same size. */
void *object_create(enum object_kind kind, size_t size);

/* The same, at the index of a predefined object. */
void *object_predefine(enum object_kind kind, size_t size, uint32_t index);

/* Adds one vacant slot to the free list. */
bool slab_grow(enum object_kind kind, size_t size);

/* The next object after `*index` that is not vacant, or NULL. Start with an index of 0. */
void *object_next(enum object_kind kind, uint32_t *index);

static inline uint32_t object_index(const void *object)
{
    return ((const struct object *)object)->id & OBJECT_INDEX_MASK;
}

static inline enum object_kind object_kind(const void *object)
{
    return ((const struct object *)object)->id >> OBJECT_INDEX_BITS & OBJECT_KIND_MASK;
}

/* The memory of an index that is known to be in use. */
static inline void *object_at(enum object_kind kind, uint32_t index)
{
    char *chunk = slab_chunks[index >> SLAB_CHUNK_BITS][kind];
    return chunk + (size_t)(index & SLAB_CHUNK_MASK) * slabs[kind].object_size;
}

static inline bool object_has_memory(enum object_kind kind, uint64_t index)
{
    return index < atomic_load_explicit(&slabs[kind].used, memory_order_acquire);
}

/* The live object of any index, or NULL. */
static inline void *object_find(enum object_kind kind, uint64_t index)
{
    if (unlikely(!object_has_memory(kind, index)))
        return NULL;
    struct object *object = object_at(kind, index);
    return likely(object->id & OBJECT_LIVE) ? object : NULL;
}

/* The object of any index, live or not, or NULL. */
static inline void *object_find_any(enum object_kind kind, uint64_t index)
{
    if (unlikely(!object_has_memory(kind, index)))
        return NULL;
    struct object *object = object_at(kind, index);
    return unlikely(object->id & OBJECT_VACANT) ? NULL : object;
}

/* As object_create, but the memory keeps what it held, apart from its first 16 bytes; new memory is zero. */
static inline void *object_take(enum object_kind kind, size_t size)
{
    struct slab *slab = &slabs[kind];
    if (unlikely(!slab->vacancies) && !slab_grow(kind, size))
        return NULL;
    struct vacancy *vacancy = slab->vacancies;
    slab->vacancies = vacancy->next;
    vacancy->object.id ^= OBJECT_VACANT | OBJECT_LIVE;
    return vacancy;
}

/* The program's handle stops being valid; the object remains. */
static inline void object_retire(void *object)
{
    ((struct object *)object)->id &= ~(uint32_t)OBJECT_LIVE;
}

/* Lets the program name an object that was retired. */
static inline void object_revive(void *object)
{
    ((struct object *)object)->id |= OBJECT_LIVE;
}

/* Marks the slot vacant without putting it on the free list, so that its index is not reused. */
static inline void object_vacate(void *object)
{
    struct object *header = object;
    header->id = (header->id & ~(uint32_t)OBJECT_LIVE) | OBJECT_VACANT;
}

/* As object_destroy, for a fast path that knows the kind. */
static inline void object_give_back(enum object_kind kind, void *object)
{
    struct vacancy *vacancy = object;
    struct slab *slab = &slabs[kind];
    object_vacate(object);
    vacancy->next = slab->vacancies;
    slab->vacancies = vacancy;
}

static inline void object_destroy(void *object)
{
    object_give_back(object_kind(object), object);
}

/* Gives the program one more handle. */
static inline void shared_object_open(struct shared_object *shared)
{
    shared->references++;
    if (shared->handles++ == 0)
        object_revive(shared);
}

/* Takes one handle back. The caller then drops the reference that came with it. */
static inline void shared_object_close(struct shared_object *shared)
{
    if (--shared->handles == 0)
        object_retire(shared);
}
