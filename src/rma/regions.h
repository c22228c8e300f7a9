/* A set of address ranges that are not empty and do not overlap. All zeros is the empty set. */
#pragma once

#include "os/compiler.h"

struct region {
    uintptr_t first;
    uintptr_t last;
    void *value; /* the caller's */
};

struct regions {
    void *root;
};

/* Fails with MPI_ERR_RMA_ATTACH if the range overlaps one of the set. */
int regions_add(struct regions *regions, uintptr_t start, int64_t length, void *value);

/* The range that has this byte, or NULL. */
const struct region *regions_find(const struct regions *regions, uintptr_t address);

/* False if no range starts there. */
bool regions_remove(struct regions *regions, uintptr_t start);

/* Whether every byte lies in a range. */
bool regions_cover(const struct regions *regions, uintptr_t start, int64_t length);

/* The visitor must not change the set, or visit another. */
typedef void region_visitor(const struct region *region, void *context);
void regions_visit(const struct regions *regions, region_visitor *visit, void *context);

void regions_clear(struct regions *regions);
