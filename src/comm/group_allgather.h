/* An allgather among the members of a group that has no communicator yet. */
#pragma once

#include "engine/comm_state.h"

struct group_call {
    struct group *group;
    uint64_t key; /* calls of one group that overlap in time need different ones */
    /* The call fails if one of these is revoked. Either may be NULL. */
    const struct comm *parent;
    const struct comm *bridge;
};

void group_call_prepare(void);

/* Fails if the parent or the bridge has been revoked. */
int group_call_check_revocation(const struct group_call *call);

/* Collective over the group. Every member gives `bytes` bytes and gets those of all, in rank order. */
int group_allgather(const struct group_call *call, const void *own, void *all, int64_t bytes);
