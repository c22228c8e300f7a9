/* Memory that all ranks of a communicator on one host share, for as long as any of them keeps it. */
#pragma once

#include "coll/schedule/schedule.h"

/* Whether this is a blocking schedule, and the team is its whole communicator, on one host. */
static inline bool shared_region_may_serve(const struct schedule *schedule, const struct team *team)
{
    return !schedule->request && team == schedule->team && team->is_on_one_host;
}

/* All members call it. The memory is zeroed and starts a pair of cache lines. It is NULL on all of them if
 * any cannot have it, or has used up its `allowance`, which counts the regions that it may still hold. */
void *shared_region_build(struct schedule *schedule, int64_t bytes, int *allowance);

/* The same on all members, and not zero. No other region on the host has it. */
uint64_t shared_region_name(const void *memory);

/* Accepts NULL. */
void shared_region_release(void *memory, int *allowance);

/* Whether the schedule's operation can work on packed data, which is what such memory holds. */
static inline bool shared_region_can_reduce(const struct schedule *schedule)
{
    const struct datatype *basic = schedule->datatype->basic;
    return schedule->op->is_predefined && basic && basic->is_contiguous && CACHE_LINE % basic->size == 0;
}
