#include "base/range_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/assert.h"

int range_table_position(const struct range_table *table, uintptr_t address)
{
    int low = 0;
    int high = table->count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (table->items[middle]->start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low - 1;
}

bool range_table_add(struct range_table *table, struct address_range *range)
{
    if (table->count == table->capacity) {
        int capacity = (int)maximum(2 * (int64_t)table->capacity, 16);
        struct address_range **items = realloc(table->items, capacity * sizeof(struct address_range *));
        if (!items)
            return false;
        table->items = items;
        table->capacity = capacity;
    }
    int position = range_table_position(table, range->start) + 1;
    memmove(&table->items[position + 1], &table->items[position],
            (table->count++ - position) * sizeof(struct address_range *));
    table->items[position] = range;
    return true;
}

void range_table_remove(struct range_table *table, const struct address_range *range)
{
    int position = range_table_position(table, range->start);
    while (position > 0 && table->items[position] != range)
        position--;
    ASSERT(position >= 0 && table->items[position] == range);
    memmove(&table->items[position], &table->items[position + 1],
            (--table->count - position) * sizeof(struct address_range *));
}

struct address_range *range_table_containing(const struct range_table *table, struct address_range range)
{
    int position = range_table_position(table, range.start);
    return position >= 0 && range_contains(*table->items[position], range) ? table->items[position] : NULL;
}

struct address_range *range_table_overlapping(const struct range_table *table, struct address_range range)
{
    int position = range.start < range.end ? range_table_position(table, range.end - 1) : -1;
    return position >= 0 && table->items[position]->end > range.start ? table->items[position] : NULL;
}
