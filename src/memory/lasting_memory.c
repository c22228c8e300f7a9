#include "memory/lasting_memory.h"

#include <stdlib.h>

#include "base/range_table.h"

enum { LEAST_BYTES = 16 * KIB };

/* Many requests may share a buffer. A search gives up after this many. */
enum { SEARCH_LIMIT = 64 };

uint64_t lasting_memory_clock;
void (*lasting_memory_has_ended)(struct address_range range);

static struct range_table table;

static struct lasting_memory *memory_at(int position)
{
    return CONTAINER_OF(table.items[position], struct lasting_memory, range);
}

struct lasting_memory *lasting_memory_begin(const void *address, int64_t bytes,
                                            bool (*is_in_use)(const void *owner), const void *owner)
{
    struct lasting_memory *memory = bytes >= LEAST_BYTES ? malloc(sizeof *memory) : NULL;
    if (!memory)
        return NULL;
    *memory = (struct lasting_memory){range_of(address, bytes), ++lasting_memory_clock, is_in_use, owner};
    if (range_table_add(&table, &memory->range))
        return memory;
    free(memory);
    return NULL;
}

void lasting_memory_end(struct lasting_memory *memory)
{
    if (!memory)
        return;
    range_table_remove(&table, &memory->range);
    if (lasting_memory_has_ended)
        lasting_memory_has_ended(memory->range);
    free(memory);
}

/* The earlier one is still there if the program gave its address to free. */
void lasting_allocation_begin(const void *address, int64_t bytes)
{
    lasting_allocation_end(address);
    lasting_memory_begin(address, bytes, NULL, NULL);
}

void lasting_allocation_end(const void *address)
{
    for (int position = range_table_position(&table, (uintptr_t)address);
         position >= 0 && table.items[position]->start == (uintptr_t)address; position--)
        if (!memory_at(position)->is_in_use) {
            lasting_memory_end(memory_at(position));
            return;
        }
}

const struct lasting_memory *lasting_memory_containing(struct address_range buffer)
{
    int nearest = range_table_position(&table, buffer.start);
    for (int position = nearest; position >= 0 && position > nearest - SEARCH_LIMIT; position--) {
        const struct lasting_memory *memory = memory_at(position);
        if (range_contains(memory->range, buffer) && (!memory->is_in_use || memory->is_in_use(memory->owner)))
            return memory;
    }
    return NULL;
}
