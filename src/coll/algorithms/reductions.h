/* The reductions that other algorithms build on, as parts of a schedule. */
#pragma once

#include "coll/algorithms/data_movement.h"
#include "coll/schedule/reduction.h"

void schedule_allreduce(struct schedule *schedule, const struct team *team, const char *input, char *output,
                        int64_t count);
void schedule_reduce(struct schedule *schedule, const struct team *team, int root, const char *input,
                     char *output, int64_t count);

/* On an intercommunicator: member 0 of each group gets the reduction of the other group's inputs. */
void schedule_reduce_across(struct schedule *schedule, const char *input, char *output, int64_t count);
