/* The shared heap: memory that any local process can map by its offset. */
#pragma once

#include "os/compiler.h"

/* The memory is zeroed, and committed at once, so a shortage is an error here and not a signal later. Offsets
 * are not zero. */
int node_heap_allocate(int64_t bytes, int64_t *offset);
int node_heap_map(int64_t offset, int64_t bytes, void **address);
void node_heap_unmap(void *address, int64_t bytes);

/* Returns the memory to the system. One process calls it, once, when no other will touch the memory again:
 * the same offset may soon be handed out anew. */
void node_heap_free(int64_t offset, int64_t bytes);
