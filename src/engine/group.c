#include "engine/group.h"

#include <stdlib.h>

#include "boot/boot.h"

int group_prepare(void)
{
    struct group *empty = object_predefine(OBJECT_GROUP, sizeof *empty, GROUP_EMPTY);
    if (!empty)
        return fail_no_memory("MPI_GROUP_EMPTY");
    empty->rank = MPI_UNDEFINED;
    shared_object_open(&empty->shared);
    return MPI_SUCCESS;
}

static struct group *group_create(int size)
{
    struct group *group = object_create(OBJECT_GROUP, sizeof *group);
    if (!group)
        return NULL;
    object_retire(group);
    group->shared.references = 1;
    group->size = size;
    group->rank = MPI_UNDEFINED;
    return group;
}

int group_of_range(struct job *job, int first, int stride, int size, struct group **result)
{
    struct group *group = group_create(size);
    if (!group)
        return fail_no_memory("a group");
    group->job = job;
    group->first = first;
    group->stride = size > 1 ? stride : 1;
    if (job)
        job_retain(job);
    int distance = boot.rank - first;
    int position = distance / group->stride;
    if (job == boot.job && distance % group->stride == 0 && position >= 0 && position < size)
        group->rank = position;
    *result = group;
    return MPI_SUCCESS;
}

static bool is_regular(const struct process *members, int size)
{
    for (int rank = 1; rank < size; rank++) {
        int stride = members[rank].rank - members[rank - 1].rank;
        if (members[rank].job != members[0].job || stride != members[1].rank - members[0].rank || stride == 0)
            return false;
    }
    return true;
}

int group_of_members(const struct process *members, int size, struct group **result)
{
    if (size == 0)
        return group_of_range(NULL, 0, 1, 0, result);
    if (is_regular(members, size))
        return group_of_range(members[0].job, members[0].rank,
                              size > 1 ? members[1].rank - members[0].rank : 1, size, result);
    struct process *copy = malloc(size * sizeof *copy);
    struct group *group = copy ? group_create(size) : NULL;
    if (!group) {
        free(copy);
        return fail_no_memory("a group");
    }
    group->members = memcpy(copy, members, size * sizeof *copy);
    for (int rank = 0; rank < size; rank++) {
        job_retain(members[rank].job);
        if (members[rank].job == boot.job && members[rank].rank == boot.rank)
            group->rank = rank;
    }
    *result = group;
    return MPI_SUCCESS;
}

void group_release(struct group *group)
{
    if (--group->shared.references > 0)
        return;
    for (int rank = 0; group->members && rank < group->size; rank++)
        job_release(group->members[rank].job);
    if (group->job)
        job_release(group->job);
    free(group->members);
    free(group->peers);
    object_destroy(group);
}

int group_prepare_peers(struct group *group)
{
    if (!group->peers)
        group->peers = calloc(maximum(group->size, 1), sizeof(struct peer *));
    return group->peers ? MPI_SUCCESS : fail_no_memory("a group's table of peers");
}

void groups_forget_peer(const struct peer *peer)
{
    struct group *group;
    for (uint32_t index = 0; (group = object_next(OBJECT_GROUP, &index));)
        for (int rank = 0; group->peers && rank < group->size; rank++)
            if (group->peers[rank] == peer)
                group->peers[rank] = NULL;
}
