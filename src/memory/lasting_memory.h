/* Memory whose life the library knows: it keeps its pages from one call of the program's to another. So it
 * can stay registered with a fabric where the kernel does not report unmapping. */
#pragma once

#include "os/address_space.h"

struct lasting_memory {
    struct address_range range;
    uint64_t began; /* by lasting_memory_clock */

    /* Optional. A program may free the buffer of a persistent request that it will not start again, so that
     * is only known to be the same memory while the request is active. */
    bool (*is_in_use)(const void *owner);
    const void *owner;
};

/* Counts the beginnings. */
extern INTERNAL uint64_t lasting_memory_clock;

/* NULL until something has been registered. */
extern INTERNAL void (*lasting_memory_has_ended)(struct address_range range);

/* NULL if it is too short to be registered, or memory ran out. Either only costs time. */
struct lasting_memory *lasting_memory_begin(const void *address, int64_t bytes,
                                            bool (*is_in_use)(const void *owner), const void *owner);

/* Accepts NULL. */
void lasting_memory_end(struct lasting_memory *memory);

/* The same for memory that the library allocates and frees. */
void lasting_allocation_begin(const void *address, int64_t bytes);
void lasting_allocation_end(const void *address);

/* One that contains the buffer, and is known to have lasted until now; or NULL. */
const struct lasting_memory *lasting_memory_containing(struct address_range buffer);
