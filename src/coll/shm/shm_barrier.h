/* Shared-memory barriers: barriers and short allreduces that take no message.
 *
 * Each member leaves its operand on a barrier region in shared memory, and the last to come does the work for
 * all. No member has to run between the others' coming and going, as the root of a tree does, so on an
 * oversubscribed host a shared-memory barrier takes the fewest switches between processes that are possible.
 *
 * Nobody sleeps at a shared-memory barrier. A member that would have to, or that sees anything amiss, cancels
 * it, and all then go through the collective by messages. Waking, errors, mismatches and deadlocks are thus
 * left to those.
 */
#pragma once

#include "coll/schedule/schedule.h"
#include "coll/schedule/selection.h"

/* `shm_barrier` is the first of a collective's algorithms, and `last` the last. */
static inline bool shm_barrier_is_chosen(const struct team *team, enum algorithm shm_barrier,
                                         enum algorithm last)
{
    return forced_or(shm_barrier, last, team->is_oversubscribed && team->size > 2 ? shm_barrier : last) ==
           shm_barrier;
}

/* Both return false on all members if messages have to do the work. Since a barrier region takes a while to
 * build, a communicator gets one only once it has seen many collectives. */
bool shm_barrier_run(struct schedule *schedule);
bool shm_barrier_allreduce(struct schedule *schedule, const char *input, char *output, int64_t count);

/* Accepts NULL. */
void barrier_region_release(struct barrier_region *barrier_region);
