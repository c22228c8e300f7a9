/* A stage: shared memory through which a communicator on one host passes long vectors. It takes fewer copies
 * than messages do, and no system calls. Only blocking collectives use it, so it serves one at a time.
 *
 * A vector goes in segments, each of which has two barriers. Members put their operands in slots before the
 * first, the results are written between the two, and all read those after the second.
 */
#pragma once

#include "coll/schedule/schedule.h"

/* Whether this collective can use the team's stage. All members must ask, and they get the same answer. Since
 * a stage takes a while to build, that happens once the communicator has wanted one a few times. */
bool stage_is_ready(struct plan *plan, const struct team *team, bool is_urgent);

/* Accepts NULL. */
void stage_release(struct stage *stage);

void stage_broadcast(struct plan *plan, int root, const struct payload *data);

/* For a plan that passes commons_can_reduce. */
void stage_allreduce(struct plan *plan, const char *input, char *output, int64_t count);
