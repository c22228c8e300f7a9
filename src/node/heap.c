#include "node/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/boot.h"
#include "node/heap_space.h"
#include "node/node_memory.h"
#include "os/kernel_file.h"

enum { WORTH_CHECKING = 8 * MIB };

/* The number after the label in a short file, or `otherwise`. */
static int64_t read_number(const char *path, const char *label, int64_t otherwise)
{
    char text[4 * KIB];
    kernel_file_read(text, sizeof text, "%s", path);
    const char *start = strstr(text, label);
    if (!start)
        return otherwise;
    char *end;
    int64_t number = strtoll(start + strlen(label), &end, 10);
    return end == start + strlen(label) ? otherwise : number;
}

/* The kernel answers a shortage of shared memory by killing a process, so ask it beforehand. A container sees
 * its own control group at the root. */
static int64_t available_bytes(void)
{
    int64_t kibibytes = read_number("/proc/meminfo", "MemAvailable:", INT64_MAX / MIB) +
                        read_number("/proc/meminfo", "SwapFree:", 0);
    int64_t group_limit = minimum(read_number("/sys/fs/cgroup/memory.max", "", INT64_MAX),
                                  read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", INT64_MAX));
    const char *version_2 = "/sys/fs/cgroup/memory.stat";
    const char *version_1 = "/sys/fs/cgroup/memory/memory.stat";
    int64_t group_use = read_number(version_2, "anon ", 0) + read_number(version_2, "\nshmem ", 0) +
                        read_number(version_1, "total_rss ", 0) + read_number(version_1, "total_shmem ", 0);
    return minimum(kibibytes * KIB, maximum(group_limit - group_use, 0));
}

static int64_t whole_pages(int64_t bytes)
{
    return round_up(maximum(bytes, 1), sysconf(_SC_PAGESIZE));
}

int node_heap_allocate(int64_t bytes, int64_t *offset)
{
    int64_t available = bytes >= WORTH_CHECKING ? available_bytes() : INT64_MAX;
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
    *address = mapped;
    return MPI_SUCCESS;
}

void node_heap_unmap(void *address, int64_t bytes)
{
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
