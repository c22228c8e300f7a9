/* Memory that all ranks of a communicator on one host share, for as long as any of them keeps it. */
#pragma once

#include "coll/schedule/schedule.h"

/* Whether this is a blocking plan, and the team is its whole communicator, on one host. */
static inline bool commons_may_serve(const struct plan *plan, const struct team *team)
{
    return !plan->request && team == plan->team && team->is_on_one_host;
}

/* All members call it. The memory is zeroed and starts a pair of cache lines. It is NULL on all of them if
 * any cannot have it, or has used up its `allowance`, which counts the regions that it may still hold. */
void *commons_build(struct plan *plan, int64_t bytes, int *allowance);

/* The same on all members, and not zero. No other region on the host has it. */
uint64_t commons_name(const void *memory);

/* Accepts NULL. */
void commons_release(void *memory, int *allowance);

/* Whether the plan's operation can work on packed data, which is what such memory holds. */
static inline bool commons_can_reduce(const struct plan *plan)
{
    const struct datatype *basic = plan->datatype->basic;
    return plan->op->is_predefined && basic && basic->is_contiguous && CACHE_LINE % basic->size == 0;
}
