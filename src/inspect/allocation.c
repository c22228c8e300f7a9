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

void **ledger_at(struct ledger *ledger, size_t index)
{
    if (index >= ledger->capacity) {
        size_t capacity = 2 * index + 1;
        ledger->items = require_memory(reallocarray(ledger->items, capacity, sizeof(void *)));
        memset(ledger->items + ledger->capacity, 0, (capacity - ledger->capacity) * sizeof(void *));
        ledger->capacity = capacity;
    }
    return &ledger->items[index];
}
