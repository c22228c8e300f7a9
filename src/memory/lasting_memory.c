#include "memory/lasting_memory.h"

#include <stdlib.h>

#include "base/range_table.h"

enum { LEAST_BYTES = 16 * KIB };

void (*lasting_memory_has_ended)(struct address_range range);

static struct range_table table; /* they do not overlap */

static void end(struct address_range *range)
{
    range_table_remove(&table, range);
    if (lasting_memory_has_ended)
        lasting_memory_has_ended(*range);
    free(range);
}

/* Earlier ones are still there if the program gave their addresses to free. */
void lasting_memory_begin(const void *address, int64_t bytes)
{
    for (struct address_range *old; (old = range_table_overlapping(&table, range_of(address, bytes)));)
        end(old);
    struct address_range *range = bytes >= LEAST_BYTES ? malloc(sizeof *range) : NULL;
    if (!range)
        return;
    *range = range_of(address, bytes);
    if (!range_table_add(&table, range))
        free(range);
}

void lasting_memory_end(const void *address)
{
    struct address_range *range = range_table_containing(&table, range_of(address, 1));
    if (range)
        end(range);
}

bool lasting_memory_contains(struct address_range buffer)
{
    return range_table_containing(&table, buffer);
}
