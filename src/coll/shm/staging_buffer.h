/* The staging buffer: shared memory through which a communicator on one host broadcasts and reduces long
 * vectors, with fewer copies than messages take. Only blocking collectives use it, so it serves one at a
 * time.
 *
 * A vector goes in segments, each with two message barriers. Members write their operands to slots before the
 * first, write the results between the two, and read them after the second.
 */
#pragma once

#include "coll/schedule/schedule.h"

/* Collective. Whether this schedule can use the staging buffer; all members get the same answer. Building one
 * is costly, so unless `builds_now` is set, that happens only the third time it is asked. */
bool staging_buffer_is_ready(struct schedule *schedule, const struct team *team, bool builds_now);

/* Accepts NULL. */
void staging_buffer_release(struct staging_buffer *staging_buffer);

/* Both are false on all members if any has its data on a GPU. Messages must then do the work, by IPC. */
bool staging_buffer_broadcast(struct schedule *schedule, int root, const struct payload *data);

/* For a schedule that passes shared_region_can_reduce. */
bool staging_buffer_allreduce(struct schedule *schedule, const char *input, char *output, int64_t count);
