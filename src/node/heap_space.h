/* Which ranges of the heap are taken. Positions count from the start of the heap. */
#pragma once

#include <stdint.h>

/* Returns the start of a range that no other rank has. */
int64_t heap_space_take(int64_t length);

/* The range must hold only zeros. */
void heap_space_give_back(int64_t start, int64_t length);
