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

struct segment segment;

static bool is_shared;

static void lay_out(int64_t ranks)
{
    int64_t page = sysconf(_SC_PAGESIZE);
    int64_t capacity = LARGEST_RING;
    while (capacity > SMALLEST_RING && capacity * ranks > RINGS_OF_A_RANK)
        capacity /= 2;
    segment.ring_capacity = capacity;
    segment.ring_body_limit = minimum(capacity / 4 - (int64_t)sizeof(struct record), LARGEST_RING_BODY);
    int64_t slack = (int64_t)ring_record_size(segment.ring_body_limit);
    segment.ring_size = round_up((int64_t)sizeof(struct ring) + capacity + slack, _Alignof(struct ring));
    int64_t doorbell_end = (int64_t)offsetof(struct station, more_senders) + round_up(ranks, 64) / 8;
    segment.station_size = round_up(doorbell_end, _Alignof(struct station));
    segment.pool_blocks = ranks <= FEW_RANKS ? POOL_BLOCK_LIMIT : POOL_BLOCK_LIMIT / 4;
    segment.rings_offset = (int64_t)sizeof(struct segment_header) + ranks * segment.station_size;
    segment.pools_offset = round_up(segment.rings_offset + ranks * ranks * segment.ring_size, page);
    segment.shuttles_offset = segment.pools_offset + ranks * segment.pool_blocks * BLOCK_SIZE;
    segment.heap_offset = round_up(segment.shuttles_offset + ranks * SHUTTLES_OF_A_RANK * BLOCK_SIZE, page);
}

int segment_extend(int64_t length, int64_t committed)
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

int segment_open(void)
{
    is_shared = settings_allow_transport("shm");
    lay_out(boot.local_size);
    int error = segment_extend(segment.heap_offset, 1);
    if (error)
        return error;
    void *base = mmap(NULL, segment.heap_offset, PROT_READ | PROT_WRITE, MAP_SHARED, boot.share.memory, 0);
    if (base == MAP_FAILED)
        return fail(MPI_ERR_NO_MEM, "cannot map %" PRId64 " bytes of shared memory: %s", segment.heap_offset,
                    strerror(errno));
    segment.base = base;
    segment.own = segment_station(boot.local_rank);
    return MPI_SUCCESS;
}

static int compare_ranks(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

int segment_place_of(struct process process)
{
    if (process.job != boot.job || (!is_shared && process.rank != boot.rank))
        return -1;
    if (boot.local_size == boot.job->size)
        return process.rank;
    const int *found = bsearch(&process.rank, boot.local_ranks, boot.local_size, sizeof(int), compare_ranks);
    return found ? (int)(found - boot.local_ranks) : -1;
}

struct ring_cursor segment_ring(int sender, int receiver)
{
    int64_t index = (int64_t)receiver * boot.local_size + sender;
    return (struct ring_cursor){
        .ring = (struct ring *)(segment.base + segment.rings_offset + index * segment.ring_size),
        .offset_mask = segment.ring_capacity - 1,
        .lap_shift = __builtin_ctzll(segment.ring_capacity),
    };
}
