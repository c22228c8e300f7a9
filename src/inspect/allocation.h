/* The memory of the checks. A check that has none cannot be trusted, so the job ends if it runs out. */
#pragma once

#include "os/compiler.h"

/* Returns what an allocation gave, unless that is NULL. */
void *require_memory(void *memory);

/* A pointer for each index of one kind of object, NULL at first. All zeros is an empty one. */
struct checked_memory {
    void **items;
    size_t capacity;
};

void **checked_memory_at(struct checked_memory *checked_memory, size_t index);
