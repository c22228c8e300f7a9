/* A staging buffer: shared memory through which a communicator on one host passes long vectors. It takes
 * fewer copies than messages do, and no system calls. Only blocking collectives use it, so it serves one at a
 * time.
 *
 * A vector goes in segments, each of which has two barriers. Members put their operands in slots before the
 * first, the results are written between the two, and all read those after the second.
 */
#pragma once

#include "coll/schedule/schedule.h"

/* Whether this collective can use the team's staging buffer. All members must ask, and they get the same
 * answer. Since a staging buffer takes a while to build, that happens once the communicator has wanted one a
 * few times. */
bool staging_buffer_is_ready(struct schedule *schedule, const struct team *team, bool is_urgent);

/* Accepts NULL. */
void staging_buffer_release(struct staging_buffer *staging_buffer);

void staging_buffer_broadcast(struct schedule *schedule, int root, const struct payload *data);

/* For a schedule that passes shared_region_can_reduce. */
void staging_buffer_allreduce(struct schedule *schedule, const char *input, char *output, int64_t count);
