/* An ordered set of processes. Its members never change. */
#pragma once

#include "api/handles.h"
#include "boot/job.h"

struct group {
    struct shared_object shared;
    int size;
    int rank; /* of this process, or MPI_UNDEFINED */

    /* A regular group is the ranks first, first + stride, ... of one job, and costs nothing for its size. */
    struct job *job;
    int first;
    int stride;
    struct process *members; /* NULL in a regular group */

    struct peer **peers; /* by rank, filled on use; NULL until a communicator needs it */
    struct session *session;
};

/* Makes MPI_GROUP_EMPTY. */
int group_prepare(void);

/* Both give a group with one reference and no handle. The second notices a regular list. */
int group_of_range(struct job *job, int first, int stride, int size, struct group **group);
int group_of_members(const struct process *members, int size, struct group **group);

static inline struct group *group_retain(struct group *group)
{
    group->shared.references++;
    return group;
}

void group_release(struct group *group);

static inline struct process group_process(const struct group *group, int rank)
{
    if (group->members)
        return group->members[rank];
    return (struct process){group->job, group->first + rank * group->stride};
}

/* Makes `peers`. */
int group_prepare_peers(struct group *group);

/* Takes a peer that is about to be freed out of every group's `peers`. */
void groups_forget_peer(const struct peer *peer);
