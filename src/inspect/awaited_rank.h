/* Finds the request and the rank that a blocked call waits for. */
#pragma once

#include "engine/request.h"
#include "engine/wait.h"
#include "wire/observation_protocol.h"

/* Whether a send or receive still waits for its match. */
static inline bool request_is_unmatched(const struct request *request)
{
    return request->state == REQUEST_POSTED || request->state == REQUEST_RTS_SENT;
}

/* The innermost request of a wait, or NULL. Of several that could end the wait, it is the one that did. */
const struct request *awaited_request(const struct wait *wait);

/* The rank in this process's job of a communicator's target, or NOBODY. */
int job_rank_of(const struct comm *comm, int target);

/* The rank in this job that a wait is for, or that ended it, or NOBODY. */
int awaited_rank(const struct wait *wait);
