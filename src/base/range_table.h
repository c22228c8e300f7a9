/* Ranges of addresses, sorted by their start. Each is a member of its owner's struct. All zeros is empty. */
#pragma once

#include "os/address_space.h"

struct range_table {
    struct address_range **items;
    int count;
    int capacity;
};

/* False if memory ran out. */
bool range_table_add(struct range_table *table, struct address_range *range);
void range_table_remove(struct range_table *table, const struct address_range *range);

/* The position of the last range that starts at or before the address, or -1. */
int range_table_position(const struct range_table *table, uintptr_t address);

/* In a table where no range contains another, the ends are sorted too. These two need that. */

/* NULL if none contains it. */
struct address_range *range_table_containing(const struct range_table *table, struct address_range range);

/* The last one that overlaps it, or NULL. */
struct address_range *range_table_overlapping(const struct range_table *table, struct address_range range);
