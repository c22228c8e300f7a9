#include "node/node_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings.h"
#include "boot/boot.h"

enum { LARGEST_RING = 16 * KIB, SMALLEST_RING = KIB, RINGS_OF_A_RANK = 512 * KIB };
enum { LARGEST_RING_BODY = KIB + 40, FEW_RANKS = 64 };

struct node_memory node_memory;

static bool is_shared;

static void lay_out(int64_t ranks)
{
    int64_t page = sysconf(_SC_PAGESIZE);
    int64_t capacity = LARGEST_RING;
    while (capacity > SMALLEST_RING && capacity * ranks > RINGS_OF_A_RANK)
        capacity /= 2;
    node_memory.ring_capacity = capacity;
    node_memory.ring_body_limit = minimum(capacity / 4 - (int64_t)sizeof(struct record), LARGEST_RING_BODY);
    int64_t slack = (int64_t)ring_record_size(node_memory.ring_body_limit);
    node_memory.ring_size = round_up((int64_t)sizeof(struct ring) + capacity + slack, _Alignof(struct ring));
    int64_t doorbell_end = (int64_t)offsetof(struct control_block, more_senders) + round_up(ranks, 64) / 8;
    node_memory.control_block_size = round_up(doorbell_end, _Alignof(struct control_block));
    node_memory.pool_blocks = ranks <= FEW_RANKS ? POOL_BLOCK_LIMIT : POOL_BLOCK_LIMIT / 4;
    node_memory.rings_offset =
        (int64_t)sizeof(struct node_memory_header) + ranks * node_memory.control_block_size;
    node_memory.pools_offset =
        round_up(node_memory.rings_offset + ranks * ranks * node_memory.ring_size, page);
    node_memory.exchange_buffers_offset =
        node_memory.pools_offset + ranks * node_memory.pool_blocks * BLOCK_SIZE;
    node_memory.heap_offset =
        round_up(node_memory.exchange_buffers_offset + ranks * EXCHANGE_BUFFERS_OF_A_RANK * BLOCK_SIZE, page);
}

int node_memory_extend(int64_t length, int64_t committed)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)length > limit.rlim_cur)
        return fail(MPI_ERR_NO_MEM, "shared memory needs a file size limit (ulimit -f) of %" PRId64 " bytes",
                    length);
    while (fallocate(boot.share.memory, 0, length - committed, committed) != 0)
        if (errno != EINTR)
            return fail(MPI_ERR_NO_MEM, "cannot get %" PRId64 " bytes of shared memory: %s", committed,
                        strerror(errno));
    return MPI_SUCCESS;
}

int node_memory_open(void)
{
    is_shared = settings_allow_transport("shm");
    lay_out(boot.local_size);
    int error = node_memory_extend(node_memory.heap_offset, 1);
    if (error)
        return error;
    void *base =
        mmap(NULL, node_memory.heap_offset, PROT_READ | PROT_WRITE, MAP_SHARED, boot.share.memory, 0);
    if (base == MAP_FAILED)
        return fail(MPI_ERR_NO_MEM, "cannot map %" PRId64 " bytes of shared memory: %s",
                    node_memory.heap_offset, strerror(errno));
    node_memory.base = base;
    node_memory.own = node_memory_control_block(boot.local_rank);
    return MPI_SUCCESS;
}

static int compare_ranks(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

int node_local_rank_of(struct process process)
{
    if (process.job != boot.job || (!is_shared && process.rank != boot.rank))
        return -1;
    if (boot.local_size == boot.job->size)
        return process.rank;
    const int *found = bsearch(&process.rank, boot.local_ranks, boot.local_size, sizeof(int), compare_ranks);
    return found ? (int)(found - boot.local_ranks) : -1;
}

struct ring_cursor node_memory_ring(int sender, int receiver)
{
    int64_t index = (int64_t)receiver * boot.local_size + sender;
    return (struct ring_cursor){
        .ring = (struct ring *)(node_memory.base + node_memory.rings_offset + index * node_memory.ring_size),
        .offset_mask = node_memory.ring_capacity - 1,
        .lap_shift = __builtin_ctzll(node_memory.ring_capacity),
    };
}
