#include "node/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/boot.h"
#include "memory/lasting_memory.h"
#include "node/heap_space.h"
#include "node/node_memory.h"
#include "os/memory_limits.h"

enum { WORTH_CHECKING = 8 * MIB };

static int64_t whole_pages(int64_t bytes)
{
    return round_up(maximum(bytes, 1), sysconf(_SC_PAGESIZE));
}

/* The kernel answers a shortage of shared memory by killing a process, so it is asked beforehand. */
int node_heap_allocate(int64_t bytes, int64_t *offset)
{
    int64_t available = bytes >= WORTH_CHECKING ? memory_available() : INT64_MAX;
    if (bytes > available)
        return fail(MPI_ERR_NO_MEM, "%" PRId64 " bytes of shared memory are needed, but %s has only %" PRId64,
                    bytes, boot.host, available);
    int64_t length = whole_pages(bytes);
    int64_t start = heap_space_take(length);
    *offset = node_memory.heap_offset + start;
    int error = node_memory_extend(*offset + length, length);
    if (error)
        heap_space_give_back(start, length);
    return error;
}

int node_heap_map(int64_t offset, int64_t bytes, void **address)
{
    void *mapped =
        mmap(NULL, whole_pages(bytes), PROT_READ | PROT_WRITE, MAP_SHARED, boot.share.memory, offset);
    if (mapped == MAP_FAILED)
        return fail(MPI_ERR_NO_MEM, "cannot map %" PRId64 " bytes of shared memory: %s", bytes,
                    strerror(errno));
    lasting_memory_begin(mapped, bytes);
    *address = mapped;
    return MPI_SUCCESS;
}

void node_heap_unmap(void *address, int64_t bytes)
{
    lasting_memory_end(address);
    if (munmap(address, whole_pages(bytes)) != 0)
        error_print("cannot unmap shared memory: %s", strerror(errno));
}

void node_heap_free(int64_t offset, int64_t bytes)
{
    if (fallocate(boot.share.memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
                  whole_pages(bytes)) != 0)
        error_print("cannot give back shared memory: %s", strerror(errno));
    else
        heap_space_give_back(offset - node_memory.heap_offset, whole_pages(bytes));
}
