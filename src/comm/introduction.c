#include "comm/introduction.h"

#include <stdlib.h>

#include "boot/boot.h"
#include "coll/services.h"
#include "comm/cards.h"
#include "comm/group_encoding.h"
#include "comm/groups.h"
#include "comm/meeting.h"

/* A meeting takes equally many bytes from each, so the two first learn which has more. */
static int swap_within(struct group *pair, struct introduction *introduction)
{
    uint64_t key = introduction->header.key;
    int64_t lengths[2];
    int error = meeting_gather(pair, key, &introduction->header.length, lengths, sizeof *lengths);
    if (error)
        return error;
    int64_t longest = maximum(lengths[0], lengths[1]);
    char *own = calloc(3, longest); /* followed by the room for both */
    if (!own)
        return fail_no_memory("the remote group");
    char *both = own + longest;
    memcpy(own, introduction->bytes, introduction->header.length);
    error = meeting_gather(pair, key, own, both, longest);
    int other = 1 - pair->rank;
    free(introduction->bytes);
    introduction->bytes = memcpy(own, both + other * longest, longest);
    introduction->header.length = lengths[other];
    return error;
}

int introduction_swap(const struct group *group, struct introduction *introduction)
{
    struct process self = group_process(group, group->rank);
    struct process other = introduction->remote_leader;
    bool is_first = process_precedes(self, other);
    struct process leaders[] = {is_first ? self : other, is_first ? other : self};
    struct group *pair;
    int error = group_of_members(leaders, LENGTH_OF(leaders), &pair);
    if (error)
        return error;
    error = group_encode(group, &introduction->bytes, &introduction->header.length);
    if (!error)
        error = swap_within(pair, introduction);
    group_release(pair);
    return error;
}

/* Collective over `local`. Only the leader has an introduction, or else an error. */
static int hear(struct comm *local, int leader, struct introduction *introduction, int leader_error,
                struct group **remote)
{
    if (leader_error)
        introduction->header.length = 0;
    int error = service_broadcast(local, leader, &introduction->header, sizeof introduction->header);
    error = first_error(leader_error, error);
    int64_t length = introduction->header.length;
    if (error)
        return error;
    if (length == 0)
        return fail(MPI_ERR_OTHER, "the call failed in the local leader, rank %d", leader);
    if (local->rank != leader)
        introduction->bytes = malloc(length);
    if (!introduction->bytes)
        return fail_no_memory("the remote group");
    error = service_broadcast(local, leader, introduction->bytes, length);
    return error ? error : group_decode(introduction->bytes, length, remote);
}

static bool is_of_own_job(const struct group *group)
{
    for (int rank = 0; group->members && rank < group->size; rank++)
        if (group->members[rank].job != boot.job)
            return false;
    return group->members || group->job == boot.job;
}

/* The leaders may be all that ever dealt with another job, so the groups meet again, with everyone's card. */
static int exchange_cards(struct comm *local, int leader, struct introduction *introduction)
{
    free(introduction->bytes);
    introduction->bytes = NULL;
    int error = comm_share_cards(local);
    if (!error && local->rank == leader)
        error = introduction_swap(local->group, introduction);
    struct group *remote;
    error = hear(local, leader, introduction, error, &remote);
    if (!error)
        group_release(remote);
    return error;
}

/* Groups that overlap are left to be refused where they are united. */
static int make_reachable(struct comm *local, int leader, struct introduction *introduction,
                          const struct group *remote)
{
    if (is_of_own_job(local->group) && is_of_own_job(remote))
        return MPI_SUCCESS;
    int common;
    int error = group_count_common(local->group, remote, &common);
    if (error || common > 0)
        return error;
    return exchange_cards(local, leader, introduction);
}

int introduction_spread(struct comm *local, int leader, struct introduction *introduction, int leader_error,
                        struct group **remote)
{
    int error = hear(local, leader, introduction, leader_error, remote);
    if (error)
        return error;
    error = make_reachable(local, leader, introduction, *remote);
    if (error)
        group_release(*remote);
    return error;
}
