#include "coll/shm/shared_region.h"

#include <stdatomic.h>

#include "base/assert.h"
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
    struct shared_region *region = address;
    atomic_fetch_add(&region->users, 1);
    return region;
}

static void leave(struct shared_region *region)
{
    int64_t offset = region->offset;
    int64_t size = region->size;
    bool is_last = atomic_fetch_sub(&region->users, 1) == 1;
    node_heap_unmap(region, size);
    if (is_last)
        node_heap_free(offset, size);
}

static struct shared_region *allocate(int64_t size)
{
    int64_t offset;
    if (node_heap_allocate(size, &offset))
        return NULL;
    struct shared_region *region = join(offset, size);
    if (!region) {
        node_heap_free(offset, size);
        return NULL;
    }
    region->offset = offset;
    region->size = size;
    return region;
}

void *shared_region_build(struct schedule *schedule, int64_t bytes, int *quota)
{
    ASSERT(shared_region_applies(schedule, schedule->team));
    const struct team *team = schedule->team;
    int64_t size = (int64_t)sizeof(struct shared_region) + bytes;
    struct process neighbor = group_process(team->comm->group, team_shift(team, team->rank, -1));
    bool may_join = --*quota >= 0 && node_is_local(neighbor);
    struct shared_region *region = team->rank == 0 && may_join ? allocate(size) : NULL;
    int64_t offset = region ? region->offset : 0;
    struct payload offset_payload = payload_of_bytes(&offset, sizeof offset);
    schedule_broadcast_by_tree(schedule, team, 0, &offset_payload, RADIX_64_TREE);
    if (team->rank != 0 && may_join && offset != 0 && !schedule->error)
        region = join(offset, size);
    /* The first barrier waits for all to join, and the second for all to read how many did. */
    schedule_barrier(schedule, team);
    bool is_complete = region && atomic_load(&region->users) == team->size;
    schedule_barrier(schedule, team);
    if (is_complete && !schedule->error)
        return region->memory;
    /* After a failure a late member may still join, so the region is unmapped but not freed. */
    if (region && schedule->error)
        node_heap_unmap(region, size);
    else if (region)
        leave(region);
    ++*quota;
    return NULL;
}

uint64_t shared_region_id(const void *memory)
{
    return CONTAINER_OF(memory, struct shared_region, memory)->offset;
}

void shared_region_release(void *memory, int *quota)
{
    if (!memory)
        return;
    leave(CONTAINER_OF(memory, struct shared_region, memory));
    ++*quota;
}
