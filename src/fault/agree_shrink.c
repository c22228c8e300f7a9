/* MPIX_Comm_agree and MPIX_Comm_shrink, each of which is one vote. */
#include <limits.h>
#include <stdlib.h>

#include "engine/peer.h"
#include "fault/consensus.h"
#include "fault/deaths.h"
#include "fault/fault.h"

/* Every rank learns of the deaths before it gets the vote's result, so all ranks return the same. */
static int check_acknowledged(const struct comm *everyone, const struct ballot *const *ballots)
{
    int acknowledged = INT_MAX;
    for (int rank = 0; rank < everyone->size; rank++)
        if (ballots[rank])
            acknowledged = (int)minimum(acknowledged, ballots[rank]->acknowledged);
    for (int rank = 0; rank < everyone->size; rank++) {
        int death = death_of(group_process(everyone->group, rank));
        if (!ballots[rank] && death == 0)
            return fail(MPIX_ERR_PROC_FAILED, "a rank has finalized and exited without taking part");
        if (!ballots[rank] && death > acknowledged)
            return comm_check_losses(everyone, rank);
    }
    return MPI_SUCCESS;
}

static int conclude_agreement(struct comm *comm, const struct ballot *const *ballots, void *subject,
                              int error)
{
    if (error)
        return error;
    int *flag = subject;
    const struct ballot *const *targets = ballots + comm_remote_offset(comm);
    *flag = ~0;
    for (int rank = 0; rank < comm->target_count; rank++)
        if (targets[rank])
            *flag &= targets[rank]->flag;
    return check_acknowledged(comm_everyone(comm), ballots);
}

int comm_agree(struct comm *comm, int *flag, struct request **request)
{
    struct ballot ballot = {BALLOT_AGREE, .flag = *flag, .acknowledged = comm->acknowledged};
    return vote_cast(comm, ballot, conclude_agreement, flag, request);
}

/* The members of a group who voted, and their ids. */
static int gather_voters(const struct group *group, const struct ballot *const *ballots,
                         struct group **voters, struct draft_ids *ids)
{
    struct process *members = malloc(group->size * sizeof *members);
    if (!members)
        return fail_no_memory("a group");
    int count = 0;
    for (int rank = 0; rank < group->size; rank++) {
        if (ballots[rank]) {
            ids[count] = ballots[rank]->ids;
            members[count++] = group_process(group, rank);
        }
    }
    int error = count > 0 ? group_of_members(members, count, voters)
                          : fail(MPIX_ERR_PROC_FAILED, "every rank of the remote group has died");
    if (!error)
        (*voters)->session = group->session;
    free(members);
    return error;
}

static int complete(struct comm *draft, struct comm *parent, const struct ballot *const *ballots)
{
    struct draft_ids *ids = malloc(comm_everyone(parent)->size * sizeof *ids);
    if (!ids)
        return fail_no_memory("the ids of a communicator");
    struct draft_ids *remote_ids = comm_is_inter(parent) ? ids + parent->size : ids;
    struct group *group = NULL;
    struct group *remote = NULL;
    int error = gather_voters(parent->group, ballots + comm_local_offset(parent), &group, ids);
    if (!error && comm_is_inter(parent))
        error = gather_voters(parent->targets, ballots + comm_remote_offset(parent), &remote, remote_ids);
    if (!error)
        error = comm_complete(draft, group, ids, remote ? remote : group, remote_ids);
    if (group)
        group_release(group);
    if (remote)
        group_release(remote);
    free(ids);
    return error;
}

static int conclude_shrinking(struct comm *comm, const struct ballot *const *ballots, void *subject,
                              int error)
{
    struct comm *draft = subject;
    if (!error)
        error = complete(draft, comm, ballots);
    if (!error)
        object_revive(draft);
    return comm_deliver(&draft, error);
}

/* The handle is not valid until the communicator has members. */
int comm_shrink(struct comm *comm, struct comm **survivors, struct request **request)
{
    struct ballot ballot = {.kind = BALLOT_SHRINK};
    int error = comm_draft(comm_is_inter(comm), survivors, &ballot.ids);
    if (error)
        return error;
    comm_inherit(*survivors, comm);
    object_retire(*survivors);
    error = vote_cast(comm, ballot, conclude_shrinking, *survivors, request);
    if (error)
        *survivors = NULL;
    return error;
}
