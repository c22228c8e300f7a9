/* Allocation for --check. An incomplete check cannot be trusted, so the job ends if memory runs out. */
#pragma once

#include "os/compiler.h"

/* Returns `memory`, or ends the job if it is NULL. */
void *require_memory(void *memory);

/* An array of pointers that grows on access. New items are NULL, and all zeros is an empty table. */
struct pointer_table {
    void **items;
    size_t capacity;
};

void **pointer_table_at(struct pointer_table *table, size_t index);
