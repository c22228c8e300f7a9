/* The heap's file is sparse, so a freed range costs nothing, and taking a new one is a single addition. Its
 * 2^63 bytes would last for decades at the speed at which a kernel clears memory.
 *
 * `ulimit -f` bounds the file's length, though. Under such a limit, freed ranges are kept as gaps and used
 * again. The table of gaps is guarded by a lock on the file, which the kernel releases if its holder dies.
 * Each change takes a range out of the table before it puts one in, so that a death can only lose a range.
 */
#include "node/heap_space.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "boot/boot.h"
#include "node/node_memory.h"

static struct node_memory_header *header(void)
{
    return (struct node_memory_header *)node_memory.base;
}

static bool set_lock(short type)
{
    struct flock lock = {.l_type = type, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(boot.share.memory, F_SETLKW, &lock)) == 0;
}

/* False where gaps are not kept: without a limit, or in a sandbox that has no locks. */
static bool lock_gaps(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY && set_lock(F_WRLCK);
}

static void set_gap(struct heap_gap *gap, int64_t start, int64_t length)
{
    gap->length = 0;
    gap->start = start;
    gap->length = length;
}

/* The shortest entry that has at least this length, or NULL. */
static struct heap_gap *shortest_gap(int64_t least)
{
    struct heap_gap *best = NULL;
    for (struct heap_gap *gap = header()->heap_gaps; gap < header()->heap_gaps + HEAP_GAP_LIMIT; gap++)
        if (gap->length >= least && (!best || gap->length < best->length))
            best = gap;
    return best;
}

int64_t heap_space_take(int64_t length)
{
    bool is_locked = lock_gaps();
    struct heap_gap *gap = is_locked ? shortest_gap(length) : NULL;
    int64_t start = gap ? gap->start : atomic_fetch_add(&header()->heap_used, length);
    if (gap)
        set_gap(gap, start + length, gap->length - length);
    if (is_locked)
        set_lock(F_UNLCK);
    return start;
}

/* Joins a range with the gaps that touch it. A full table forgets its shortest gap. */
static void add_gap(int64_t start, int64_t end)
{
    for (struct heap_gap *gap = header()->heap_gaps; gap < header()->heap_gaps + HEAP_GAP_LIMIT; gap++) {
        if (gap->length == 0 || gap->start > end || gap->start + gap->length < start)
            continue;
        end = maximum(end, gap->start + gap->length);
        start = minimum(start, gap->start);
        gap->length = 0;
    }
    if (atomic_compare_exchange_strong(&header()->heap_used, &(int64_t){end}, start))
        return;
    struct heap_gap *entry = shortest_gap(0);
    if (entry->length < end - start)
        set_gap(entry, start, end - start);
}

void heap_space_give_back(int64_t start, int64_t length)
{
    if (!lock_gaps())
        return;
    add_gap(start, start + length);
    set_lock(F_UNLCK);
}
