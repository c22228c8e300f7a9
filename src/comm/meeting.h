/* Where the members of a group gather data without having a communicator of their own. */
#pragma once

#include "engine/group.h"

/* Collective over the group. Every member gives `bytes` bytes and gets those of all, in rank order. Meetings
 * of one group that overlap in time need different keys. */
int meeting_gather(struct group *group, uint64_t key, const void *own, void *all, int64_t bytes);
