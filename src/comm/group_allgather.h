/* Where the members of a group gather data without having a communicator of their own. */
#pragma once

#include "engine/comm_state.h"

struct meeting {
    struct group *group;
    uint64_t key; /* meetings of one group that overlap in time need different ones */
    /* The meeting fails if one of these is revoked. Either may be NULL. */
    const struct comm *parent;
    const struct comm *bridge;
};

void meeting_prepare(void);

/* Fails if the parent or the bridge has been revoked. */
int meeting_check_revocation(const struct meeting *meeting);

/* Collective over the group. Every member gives `bytes` bytes and gets those of all, in rank order. */
int meeting_gather(const struct meeting *meeting, const void *own, void *all, int64_t bytes);
