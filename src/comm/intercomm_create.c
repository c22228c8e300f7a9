#include "comm/intercomm_create.h"

#include <stdlib.h>

#include "boot/boot.h"
#include "coll/algorithms/internal.h"
#include "comm/construct.h"
#include "comm/share_addresses.h"
#include "engine/revocation.h"
#include "engine/wait.h"
#include "object/group_encoding.h"
#include "object/group_operations.h"

/* One group's side of the call. */
struct side {
    struct comm *local;
    int leader;

    /* Only the leader uses the rest. Its task forwards revocations to the processes that cannot see them. */
    struct group_call call;
    struct comm *pair; /* of the two leaders */
    struct task task;
    bool awaits_own_group;
};

struct bytes {
    void *address; /* from malloc */
    int64_t length;
};

static bool is_leader(const struct side *side)
{
    return side->local->rank == side->leader;
}

/* Only the leader knows the bridge. If that is revoked some members may never make the call, so the leader
 * gives up the communicator that it waits on. */
static bool forward_revocation(struct task *task)
{
    struct side *side = CONTAINER_OF(task, struct side, task);
    struct comm *awaited = side->awaits_own_group ? side->local : side->pair;
    if (comm_lane_is_closed(awaited, LANE_USER) || group_call_check_revocation(&side->call) == MPI_SUCCESS)
        return false;
    comm_give_up(awaited, MPIX_ERR_REVOKED);
    return true;
}

static int connect_leaders(struct side *side, const struct leader_arguments *of_leader)
{
    struct process self = group_process(side->local->group, side->leader);
    struct process other = of_leader->remote_leader;
    bool is_first = process_precedes(self, other);
    struct process leaders[] = {is_first ? self : other, is_first ? other : self};
    side->call = (struct group_call){NULL, of_leader->key, side->local, of_leader->bridge};
    int error = group_of_members(leaders, LENGTH_OF(leaders), &side->call.group);
    if (error)
        return error;
    error = comm_from_group(&side->call, &side->pair);
    group_release(side->call.group);
    if (error)
        return error;
    object_retire(side->pair);
    side->task.step = forward_revocation;
    task_start(&side->task);
    return MPI_SUCCESS;
}

static void disconnect_leaders(struct side *side, int error)
{
    task_stop(&side->task);
    comm_give_up(side->pair, error);
    comm_release(side->pair);
}

/* Replaces the bytes with the other leader's. */
static int swap_bytes(struct comm *pair, struct bytes *bytes)
{
    int other = 1 - pair->rank;
    int64_t given[2] = {0};
    int64_t taken[2];
    given[other] = bytes->length;
    int error = internal_alltoall(pair, given, taken, sizeof *given);
    if (error)
        return error;
    void *address = malloc(taken[other]);
    if (!address)
        return fail_no_memory("the remote group");
    error = internal_sparse_alltoall(pair, bytes->address, given, address, taken);
    free(bytes->address);
    *bytes = (struct bytes){address, taken[other]};
    return error;
}

/* Collective over both groups. Each leader gives bytes, or else an error; all get the remote leader's. */
static int exchange(const struct side *side, struct bytes *bytes, int leader_error)
{
    if (is_leader(side) && !leader_error)
        leader_error = swap_bytes(side->pair, bytes);
    if (leader_error == MPIX_ERR_REVOKED)
        leader_error = fail(leader_error, "a communicator that either group gave to this call was revoked");
    int64_t header[] = {leader_error, bytes->length};
    int error = internal_broadcast(side->local, side->leader, header, sizeof header);
    if (leader_error || error)
        return first_error(leader_error, error);
    if (header[0])
        return fail((int)header[0], "the call failed in the local leader, rank %d", side->leader);
    if (!is_leader(side)) {
        free(bytes->address);
        *bytes = (struct bytes){malloc(header[1]), header[1]};
    }
    if (!bytes->address)
        return fail_no_memory("the remote group");
    return internal_broadcast(side->local, side->leader, bytes->address, bytes->length);
}

static int exchange_groups(const struct side *side, int leader_error, struct group **remote)
{
    struct bytes bytes = {0};
    if (is_leader(side) && !leader_error)
        leader_error = group_encode(side->local->group, &bytes.address, &bytes.length);
    int error = exchange(side, &bytes, leader_error);
    if (!error)
        error = group_decode(bytes.address, bytes.length, remote);
    free(bytes.address);
    return error;
}

static bool is_of_own_job(const struct group *group)
{
    for (int rank = 0; group->members && rank < group->size; rank++)
        if (group->members[rank].job != boot.job)
            return false;
    return group->members || group->job == boot.job;
}

/* Perhaps only the leaders have been in contact with another job. So the groups are exchanged again, now with
 * the network addresses of all members. */
static int make_reachable(const struct side *side, const struct group *remote)
{
    if (is_of_own_job(side->local->group) && is_of_own_job(remote))
        return MPI_SUCCESS;
    struct group *again;
    int error = exchange_groups(side, comm_share_addresses(side->local), &again);
    if (!error)
        group_release(again);
    return error;
}

static int complete_with_ids(struct side *side, const struct draft_ids *own, struct group *remote,
                             struct comm *comm)
{
    int64_t length = side->local->size * (int64_t)sizeof *own;
    struct draft_ids *ids = malloc(length);
    struct bytes bytes = {malloc(length), length};
    int error = ids && bytes.address ? MPI_SUCCESS : fail_no_memory("the ids of a communicator");
    side->awaits_own_group = true;
    if (!error)
        error = internal_allgather(side->local, own, ids, sizeof *own);
    side->awaits_own_group = false;
    if (!error) {
        memcpy(bytes.address, ids, length);
        error = exchange(side, &bytes, MPI_SUCCESS);
    }
    if (!error)
        error = comm_complete(comm, side->local->group, ids, remote, bytes.address);
    free(bytes.address);
    free(ids);
    return error;
}

static int connect_groups(struct side *side, struct group *remote, struct comm **comm)
{
    struct draft_ids own;
    remote->session = side->local->group->session;
    int error = groups_require_disjoint(side->local->group, remote);
    if (!error)
        error = make_reachable(side, remote);
    if (!error)
        error = comm_draft(true, comm, &own);
    if (error)
        return error;
    (*comm)->session = remote->session;
    return comm_deliver(comm, complete_with_ids(side, &own, remote, *comm));
}

int intercomm_from_leaders(struct comm *local, int leader, const struct leader_arguments *of_leader,
                           struct comm **comm)
{
    struct side side = {.local = local, .leader = leader};
    int error = of_leader->error;
    if (is_leader(&side) && !error)
        error = connect_leaders(&side, of_leader);
    struct group *remote;
    error = exchange_groups(&side, error, &remote);
    if (!error) {
        error = connect_groups(&side, remote, comm);
        group_release(remote);
    }
    if (side.pair)
        disconnect_leaders(&side, error);
    return error;
}
