#include "object/integer_handles.h"

#include <stdlib.h>
#include <string.h>

#include "base/assert.h"
#include "base/error.h"

/* Leaves room for the offsets that the users of a registry add to its numbers. */
enum { CAPACITY_LIMIT = 1 << 30 };

static bool make_room(struct registry *registry)
{
    if (registry->count < registry->capacity)
        return true;
    if (registry->capacity == CAPACITY_LIMIT)
        return false;
    int capacity = registry->capacity ? 2 * registry->capacity : 16;
    void **items = realloc(registry->items, capacity * sizeof(void *));
    if (!items)
        return false;
    registry->items = items;
    registry->capacity = capacity;
    return true;
}

int registry_add(struct registry *registry, const void *item, size_t size, const char *what, int *number)
{
    void *copy = make_room(registry) ? malloc(size) : NULL;
    if (!copy)
        return fail_no_memory(what);
    *number = registry->count++;
    registry->items[*number] = memcpy(copy, item, size);
    return MPI_SUCCESS;
}

void registry_remove(struct registry *registry, int number)
{
    ASSERT(registry_find(registry, number));
    free(registry->items[number]);
    registry->items[number] = NULL;
    while (registry->count > 0 && !registry->items[registry->count - 1])
        registry->count--;
}
