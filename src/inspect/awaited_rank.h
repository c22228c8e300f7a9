/* Whom a wait is for. */
#pragma once

#include "engine/request.h"
#include "engine/wait.h"
#include "wire/observation_protocol.h"

/* The request that a wait comes down to: the one that ended it, if several could. May be NULL. */
const struct request *awaited_request(const struct wait *wait);

/* The rank in this process's job of a communicator's target, or NOBODY. */
int job_rank_of(const struct comm *comm, int target);

/* The same for the process that a wait is for, or that ended it. */
int awaited_rank(const struct wait *wait);
