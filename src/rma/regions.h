/* A set of address ranges that are not empty and do not overlap. All zeros is the empty set. */
#pragma once

#include "os/compiler.h"

struct regions {
    void *root;
};

/* Fails with MPI_ERR_RMA_ATTACH if the range overlaps one of the set. */
int regions_add(struct regions *regions, uintptr_t start, int64_t length);

/* False if no range starts there. */
bool regions_remove(struct regions *regions, uintptr_t start);

/* Whether every byte lies in a range. */
bool regions_cover(const struct regions *regions, uintptr_t start, int64_t length);

void regions_clear(struct regions *regions);
