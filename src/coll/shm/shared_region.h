/* Shared regions: memory that all ranks of a communicator on one host map, until the last releases it. */
#pragma once

#include "coll/schedule/schedule.h"

/* A region needs a blocking schedule, and a team that is its whole communicator, on one host. */
static inline bool shared_region_applies(const struct schedule *schedule, const struct team *team)
{
    return !schedule->request && team == schedule->team && team->is_on_one_host;
}

/* Collective. The memory is zeroed and aligned to two cache lines. All members get NULL if any cannot map it,
 * or has used up its `quota`, the number of regions that it may still build. */
void *shared_region_build(struct schedule *schedule, int64_t bytes, int *quota);

/* The same on all members, and not zero. No other region on the host has it. */
uint64_t shared_region_id(const void *memory);

/* Accepts NULL. */
void shared_region_release(void *memory, int *quota);

/* Whether the schedule's operation can work on packed data that is cut at cache lines, as in a region. */
static inline bool shared_region_can_reduce(const struct schedule *schedule)
{
    const struct datatype *basic = schedule->datatype->basic;
    return schedule->op->is_predefined && basic && basic->is_contiguous && CACHE_LINE % basic->size == 0;
}
