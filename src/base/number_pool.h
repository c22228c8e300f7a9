/* Allocates the numbers below a limit in sequence, for tags that must be unique among live objects.
 *
 * Nothing is tracked until the numbers run out. The owner then restarts the pool and reserves the numbers
 * that are still in use, which the next lap skips.
 */
#pragma once

#include "os/compiler.h"

/* Starts as zeros. The owner frees `reserved`. */
struct number_pool {
    uint32_t next;
    uint8_t *reserved; /* a bit for each number; NULL in the first lap */
};

/* False if the lap is over. The limit is a multiple of 8, and the same in every call. */
static inline bool number_pool_take(struct number_pool *pool, uint32_t limit, uint32_t *number)
{
    while (pool->reserved && pool->next < limit && pool->reserved[pool->next / 8] >> pool->next % 8 & 1)
        pool->next++;
    if (pool->next == limit)
        return false;
    *number = pool->next++;
    return true;
}

/* Begins a lap with no number reserved. False if memory ran out. */
bool number_pool_restart(struct number_pool *pool, uint32_t limit);

static inline void number_pool_reserve(struct number_pool *pool, uint32_t number)
{
    pool->reserved[number / 8] |= 1U << number % 8;
}
