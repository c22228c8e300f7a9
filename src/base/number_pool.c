#include "base/number_pool.h"

#include <stdlib.h>

bool number_pool_restart(struct number_pool *pool, uint32_t limit)
{
    uint8_t *reserved = calloc(limit / 8, 1);
    if (!reserved)
        return false;
    free(pool->reserved);
    *pool = (struct number_pool){.reserved = reserved};
    return true;
}
