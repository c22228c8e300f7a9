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

void **pointer_table_at(struct pointer_table *table, size_t index)
{
    if (index >= table->capacity) {
        size_t capacity = 2 * index + 1;
        table->items = require_memory(reallocarray(table->items, capacity, sizeof(void *)));
        memset(table->items + table->capacity, 0, (capacity - table->capacity) * sizeof(void *));
        table->capacity = capacity;
    }
    return &table->items[index];
}
