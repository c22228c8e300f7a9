#include "inspect/allocation.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

void *require_memory(void *memory)
{
    if (!memory)
        error_fatal("out of memory for the checks of --check");
    return memory;
}

void **checked_memory_at(struct checked_memory *checked_memory, size_t index)
{
    if (index >= checked_memory->capacity) {
        size_t capacity = 2 * index + 1;
        checked_memory->items = require_memory(reallocarray(checked_memory->items, capacity, sizeof(void *)));
        memset(checked_memory->items + checked_memory->capacity, 0,
               (capacity - checked_memory->capacity) * sizeof(void *));
        checked_memory->capacity = capacity;
    }
    return &checked_memory->items[index];
}
