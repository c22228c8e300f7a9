/* This transport's part of the node's memory:
 *
 *   a ring for each ordered pair | a pool for each rank | exchange buffers for each rank
 */
#pragma once

#include "node/node_memory.h"
#include "transport/ring.h"

enum { BLOCK_SIZE = 16 * KIB, POOL_BLOCK_LIMIT = 64, EXCHANGE_BUFFERS_OF_A_RANK = 8 };

struct shm_layout {
    int64_t ring_size;
    int64_t ring_capacity;
    int64_t ring_body_limit;
    int pool_blocks;
    int64_t pools_offset;
    int64_t exchange_buffers_offset;
};

extern INTERNAL struct shm_layout shm_layout;

/* A cursor at the start of a ring. */
struct ring_cursor shm_ring(int sender, int receiver);

static inline char *shm_pool(int owner)
{
    return node_memory.transport_part + shm_layout.pools_offset +
           (int64_t)owner * shm_layout.pool_blocks * BLOCK_SIZE;
}

static inline char *shm_exchange_buffer(int number)
{
    return node_memory.transport_part + shm_layout.exchange_buffers_offset + (int64_t)number * BLOCK_SIZE;
}
