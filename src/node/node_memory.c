#include "node/node_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/boot.h"

struct node_memory node_memory;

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

int node_memory_open(int64_t transport_bytes)
{
    int64_t page = sysconf(_SC_PAGESIZE);
    int64_t ranks = boot.local_size;
    int64_t doorbell_end = (int64_t)offsetof(struct control_block, more_senders) + round_up(ranks, 64) / 8;
    node_memory.control_block_size = round_up(doorbell_end, _Alignof(struct control_block));
    int64_t transport_offset =
        round_up((int64_t)sizeof(struct node_memory_header) + ranks * node_memory.control_block_size, page);
    node_memory.heap_offset = round_up(transport_offset + transport_bytes, page);
    int error = node_memory_extend(node_memory.heap_offset, 1);
    if (error)
        return error;
    void *base =
        mmap(NULL, node_memory.heap_offset, PROT_READ | PROT_WRITE, MAP_SHARED, boot.share.memory, 0);
    if (base == MAP_FAILED)
        return fail(MPI_ERR_NO_MEM, "cannot map %" PRId64 " bytes of shared memory: %s",
                    node_memory.heap_offset, strerror(errno));
    node_memory.base = base;
    node_memory.transport_part = node_memory.base + transport_offset;
    node_memory.own = node_memory_control_block(boot.local_rank);
    return MPI_SUCCESS;
}
