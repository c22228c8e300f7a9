#include "coll/shm/shared_region.h"

#include <stdatomic.h>

#include "coll/schedule/message_barrier.h"
#include "coll/schedule/tree.h"
#include "node/heap.h"
#include "node/node.h"

struct shared_region {
    _Atomic int users;
    int64_t offset; /* in the shared heap */
    int64_t size;
    _Alignas(2 * CACHE_LINE) char memory[];
};

static struct shared_region *join(int64_t offset, int64_t size)
{
    void *address;
    if (node_heap_map(offset, size, &address))
        return NULL;
    struct shared_region *shared_region = address;
    atomic_fetch_add(&shared_region->users, 1);
    return shared_region;
}

static void leave(struct shared_region *shared_region)
{
    int64_t offset = shared_region->offset;
    int64_t size = shared_region->size;
    bool is_last = atomic_fetch_sub(&shared_region->users, 1) == 1;
    node_heap_unmap(shared_region, size);
    if (is_last)
        node_heap_free(offset, size);
}

static struct shared_region *allocate(int64_t size)
{
    int64_t offset;
    if (node_heap_allocate(size, &offset))
        return NULL;
    struct shared_region *shared_region = join(offset, size);
    if (!shared_region) {
        node_heap_free(offset, size);
        return NULL;
    }
    shared_region->offset = offset;
    shared_region->size = size;
    return shared_region;
}

void *shared_region_build(struct schedule *schedule, int64_t bytes, int *allowance)
{
    const struct team *team = schedule->team;
    int64_t size = (int64_t)sizeof(struct shared_region) + bytes;
    struct process neighbor = group_process(team->comm->group, team_shift(team, team->rank, -1));
    bool may_join = --*allowance >= 0 && node_is_local(neighbor);
    struct shared_region *shared_region = team->rank == 0 && may_join ? allocate(size) : NULL;
    int64_t offset = shared_region ? shared_region->offset : 0;
    struct payload announcement = payload_of_bytes(&offset, sizeof offset);
    schedule_broadcast_by_tree(schedule, team, 0, &announcement, WIDE_TREE);
    if (team->rank != 0 && may_join && offset != 0 && !schedule->error)
        shared_region = join(offset, size);
    /* The first barrier settles the number of users, and the second keeps it until all have read it. */
    schedule_barrier(schedule, team);
    bool is_complete = shared_region && atomic_load(&shared_region->users) == team->size;
    schedule_barrier(schedule, team);
    if (is_complete && !schedule->error)
        return shared_region->memory;
    /* After a failure a late member may still join, so the memory stays. */
    if (shared_region && schedule->error)
        node_heap_unmap(shared_region, size);
    else if (shared_region)
        leave(shared_region);
    ++*allowance;
    return NULL;
}

uint64_t shared_region_name(const void *memory)
{
    return CONTAINER_OF(memory, struct shared_region, memory)->offset;
}

void shared_region_release(void *memory, int *allowance)
{
    if (!memory)
        return;
    leave(CONTAINER_OF(memory, struct shared_region, memory));
    ++*allowance;
}
