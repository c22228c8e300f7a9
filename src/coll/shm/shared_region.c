#include "coll/shm/shared_region.h"

#include <stdatomic.h>

#include "coll/algorithms/data_movement.h"
#include "transport/shm/shm.h"

struct commons {
    _Atomic int users;
    int64_t offset; /* in the shared heap */
    int64_t size;
    _Alignas(2 * CACHE_LINE) char memory[];
};

static struct commons *join(int64_t offset, int64_t size)
{
    void *address;
    if (shm_heap_map(offset, size, &address))
        return NULL;
    struct commons *commons = address;
    atomic_fetch_add(&commons->users, 1);
    return commons;
}

static void leave(struct commons *commons)
{
    int64_t offset = commons->offset;
    int64_t size = commons->size;
    bool is_last = atomic_fetch_sub(&commons->users, 1) == 1;
    shm_heap_unmap(commons, size);
    if (is_last)
        shm_heap_free(offset, size);
}

static struct commons *allocate(int64_t size)
{
    int64_t offset;
    if (shm_heap_allocate(size, &offset))
        return NULL;
    struct commons *commons = join(offset, size);
    if (!commons) {
        shm_heap_free(offset, size);
        return NULL;
    }
    commons->offset = offset;
    commons->size = size;
    return commons;
}

void *commons_build(struct plan *plan, int64_t bytes, int *allowance)
{
    const struct team *team = plan->team;
    int64_t size = (int64_t)sizeof(struct commons) + bytes;
    struct process neighbor = group_process(team->comm->group, team_shift(team, team->rank, -1));
    bool may_join = --*allowance >= 0 && shm_is_local(neighbor);
    struct commons *commons = team->rank == 0 && may_join ? allocate(size) : NULL;
    int64_t offset = commons ? commons->offset : 0;
    struct payload announcement = payload_of_bytes(&offset, sizeof offset);
    plan_broadcast_by_tree(plan, team, 0, &announcement, WIDE_TREE);
    if (team->rank != 0 && may_join && offset != 0 && !plan->error)
        commons = join(offset, size);
    /* The first barrier settles the number of users, and the second keeps it until all have read it. */
    plan_barrier(plan, team);
    bool is_complete = commons && atomic_load(&commons->users) == team->size;
    plan_barrier(plan, team);
    if (is_complete && !plan->error)
        return commons->memory;
    /* After a failure a late member may still join, so the memory stays. */
    if (commons && plan->error)
        shm_heap_unmap(commons, size);
    else if (commons)
        leave(commons);
    ++*allowance;
    return NULL;
}

uint64_t commons_name(const void *memory)
{
    return CONTAINER_OF(memory, struct commons, memory)->offset;
}

void commons_release(void *memory, int *allowance)
{
    if (!memory)
        return;
    leave(CONTAINER_OF(memory, struct commons, memory));
    ++*allowance;
}
