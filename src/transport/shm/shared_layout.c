#include "transport/shm/shared_layout.h"

#include <unistd.h>

#include "boot/boot.h"
#include "transport/shm/shm.h"

enum { LARGEST_RING = 16 * KIB, SMALLEST_RING = KIB, RINGS_OF_A_RANK = 512 * KIB };
enum { LARGEST_RING_BODY = KIB + 40, FEW_RANKS = 64 };

struct shm_layout shm_layout;

int64_t shm_lay_out(void)
{
    struct shm_layout *layout = &shm_layout;
    int64_t ranks = boot.local_size;
    int64_t capacity = LARGEST_RING;
    while (capacity > SMALLEST_RING && capacity * ranks > RINGS_OF_A_RANK)
        capacity /= 2;
    layout->ring_capacity = capacity;
    layout->ring_body_limit = minimum(capacity / 4 - (int64_t)sizeof(struct record), LARGEST_RING_BODY);
    int64_t slack = (int64_t)ring_record_size(layout->ring_body_limit);
    layout->ring_size = round_up((int64_t)sizeof(struct ring) + capacity + slack, _Alignof(struct ring));
    layout->pool_blocks = ranks <= FEW_RANKS ? POOL_BLOCK_LIMIT : POOL_BLOCK_LIMIT / 4;
    layout->pools_offset = round_up(ranks * ranks * layout->ring_size, sysconf(_SC_PAGESIZE));
    layout->exchange_buffers_offset = layout->pools_offset + ranks * layout->pool_blocks * BLOCK_SIZE;
    return layout->exchange_buffers_offset + ranks * EXCHANGE_BUFFERS_OF_A_RANK * BLOCK_SIZE;
}

struct ring_cursor shm_ring(int sender, int receiver)
{
    int64_t index = (int64_t)receiver * boot.local_size + sender;
    return (struct ring_cursor){
        .ring = (struct ring *)(node_memory.transport_part + index * shm_layout.ring_size),
        .offset_mask = shm_layout.ring_capacity - 1,
        .lap_shift = __builtin_ctzll(shm_layout.ring_capacity),
    };
}
