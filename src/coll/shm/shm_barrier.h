/* The shared-memory barrier: a counter barrier that can also do a short allreduce, with no messages.
 *
 * Each member writes its operand to a shared region, and the last to arrive reduces for all. Unlike the root
 * of a tree, no member has to run between the others' arrival and departure, so an oversubscribed host makes
 * the fewest context switches possible.
 *
 * No member sleeps in the barrier. One that would have to, or that has an error, cancels it, and all then run
 * the collective by messages. That path handles wake-ups, errors, mismatches and deadlocks.
 */
#pragma once

#include "coll/schedule/schedule.h"
#include "coll/schedule/selection.h"

/* `in_shm` is the first of a collective's algorithms in algorithms.def, and `last` the last. */
static inline bool shm_barrier_is_chosen(const struct team *team, enum algorithm in_shm, enum algorithm last)
{
    return forced_or(in_shm, last, team->is_oversubscribed && team->size > 2 ? in_shm : last) == in_shm;
}

/* Both return false on all members if messages must do the work. Building the region is costly, so a
 * communicator gets one only after many collectives. */
bool shm_barrier_run(struct schedule *schedule);
bool shm_barrier_allreduce(struct schedule *schedule, const char *input, char *output, int64_t count);

/* Accepts NULL. */
void barrier_region_release(struct barrier_region *barrier_region);
