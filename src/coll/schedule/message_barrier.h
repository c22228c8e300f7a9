/* Barriers made of messages, as parts of a schedule. The shared-memory collectives use them too. */
#pragma once

#include "coll/schedule/schedule.h"

/* Both choose an algorithm, and end their last round. The second is for an intercommunicator. */
void schedule_barrier(struct schedule *schedule, const struct team *team);
void schedule_barrier_between_groups(struct schedule *schedule);
