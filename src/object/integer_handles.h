/* Integer handles, for keyvals and the error codes that a program adds.
 *
 * A new item's number is greater than any in use. All zeros is an empty registry.
 */
#pragma once

#include "os/compiler.h"

struct registry {
    void **items;
    int count; /* the last item is never NULL */
    int capacity;
};

/* Keeps a copy of the item. `what` names it in an error. */
int registry_add(struct registry *registry, const void *item, size_t size, const char *what, int *number);

/* Frees the item. */
void registry_remove(struct registry *registry, int number);

static inline void *registry_find(const struct registry *registry, int64_t number)
{
    return number >= 0 && number < registry->count ? registry->items[number] : NULL;
}
