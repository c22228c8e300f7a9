/* Memory that the library allocates and frees. It keeps its pages in between, so it can stay registered with
 * a fabric where the kernel does not report unmapping.
 *
 * The buffer of a persistent request is not of this kind: the program may map other pages there between two
 * starts. */
#pragma once

#include "os/address_space.h"

/* NULL until something has been registered. */
extern INTERNAL void (*lasting_memory_has_ended)(struct address_range range);

/* It records nothing if the memory is too short to be registered, or memory runs out. That only costs time.
 */
void lasting_memory_begin(const void *address, int64_t bytes);
void lasting_memory_end(const void *address);

bool lasting_memory_contains(struct address_range buffer);
