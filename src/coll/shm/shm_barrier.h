/* Meetings: barriers and short allreduces that take no message.
 *
 * Each member leaves its operand on a board in shared memory, and the last to come does the work for all. No
 * member has to run between the others' coming and going, as the root of a tree does, so on a crowded host a
 * meeting takes the fewest switches between processes that are possible.
 *
 * Nobody sleeps at a meeting. A member that would have to, or that sees anything amiss, cancels it, and all
 * then go through the collective by messages. Waking, errors, mismatches and deadlocks are thus left to
 * those.
 */
#pragma once

#include "coll/schedule/schedule.h"
#include "coll/schedule/selection.h"

/* `meeting` is the first of a collective's algorithms, and `last` the last. */
static inline bool meeting_is_chosen(const struct team *team, enum algorithm meeting, enum algorithm last)
{
    return forced_or(meeting, last, team->is_crowded && team->size > 2 ? meeting : last) == meeting;
}

/* Both return false on all members if messages have to do the work. Since a board takes a while to build, a
 * communicator gets one only once it has seen many collectives. */
bool meeting_barrier(struct plan *plan);
bool meeting_allreduce(struct plan *plan, const char *input, char *output, int64_t count);

/* Accepts NULL. */
void board_release(struct board *board);
