/* The constructors that are collective over a group, and not over a parent communicator. */
#include <stdlib.h>

#include "base/hash.h"
#include "comm/construct.h"
#include "comm/intercomm_create.h"
#include "object/argument_checks.h"
#include "object/errhandler.h"
#include "object/group_operations.h"

/* The arguments that both constructors of the sessions model take. */
struct arguments {
    struct errhandler *errhandler;
    struct group *group;
    struct info *hints;
    uint64_t key;
};

int comm_from_group(const struct group_call *call, struct comm **comm)
{
    *comm = NULL;
    struct group *group = call->group;
    struct draft_ids *ids = malloc(group->size * sizeof *ids);
    if (!ids)
        return fail_no_memory("the ids of a communicator");
    struct draft_ids own;
    int error = comm_draft(false, comm, &own);
    if (!error)
        error = group_allgather(call, &own, ids, sizeof own);
    if (!error) {
        (*comm)->session = group->session;
        error = comm_complete(*comm, group, ids, group, ids);
    }
    free(ids);
    return comm_deliver(comm, error);
}

/* A process and its id for a communicator identify that communicator in all processes. */
static uint64_t key_of_tag(int tag, struct process process, struct comm_id id)
{
    uint64_t key = hash_combine(process_hash(process), tag);
    key = hash_combine(key, id.slot);
    return hash_combine(key, id.generation);
}

int comm_create_group(struct comm *parent, struct group *group, int tag, struct comm **comm)
{
    int error = comm_require_intra(parent);
    if (!error)
        error = comm_require_subgroup(parent, group);
    if (error || group->rank == MPI_UNDEFINED)
        return error;
    uint64_t key = key_of_tag(tag, group_process(parent->group, 0), comm_id_at(parent, 0));
    error = comm_from_group(&(struct group_call){.group = group, .key = key, .parent = parent}, comm);
    if (!error)
        comm_inherit(*comm, parent);
    return error;
}

/* The key comes from the leader that precedes the other, so both work out the same. */
static int find_remote_leader(const struct group *group, MPI_Comm handle, int rank, int tag,
                              struct leader_arguments *of_leader)
{
    struct comm *bridge;
    int error = check_comm(handle, "peer_comm", &bridge);
    if (!error)
        error = check_rank(rank, MPI_ERR_RANK, "remote_leader", bridge);
    if (error)
        return error;
    if (!comm_is_inter(bridge) && rank == bridge->rank)
        return fail(MPI_ERR_RANK, "remote_leader is %d, which is the local leader itself", rank);
    of_leader->remote_leader = group_process(bridge->targets, rank);
    struct process self = group_process(group, group->rank);
    if (process_precedes(self, of_leader->remote_leader))
        of_leader->key = key_of_tag(tag, self, comm_own_id(bridge));
    else
        of_leader->key = key_of_tag(tag, of_leader->remote_leader, comm_id_at(bridge, rank));
    of_leader->bridge = bridge;
    return MPI_SUCCESS;
}

int intercomm_create(struct comm *local, int leader, MPI_Comm bridge, int remote_leader, int tag,
                     struct comm **comm)
{
    int error = comm_require_intra(local);
    if (!error)
        error = check_rank(leader, MPI_ERR_RANK, "local_leader", local);
    if (error)
        return error;
    struct leader_arguments of_leader = {0};
    if (local->rank == leader)
        of_leader.error = find_remote_leader(local->group, bridge, remote_leader, tag, &of_leader);
    error = intercomm_from_leaders(local, leader, &of_leader, comm);
    if (!error)
        comm_inherit(*comm, local);
    return error;
}

/* The binding leaves these checks to the core, since errors go to the handler among the arguments. */
static int arguments_open(struct arguments *arguments, MPI_Group group, const char *tag, MPI_Info info,
                          MPI_Errhandler errhandler, const MPI_Comm *handle)
{
    *arguments = (struct arguments){0};
    int error = errhandler_for_new_object(OBJECT_COMM, errhandler, &arguments->errhandler);
    if (!error)
        error = check_group(group, "the group", &arguments->group);
    if (!error && info != MPI_INFO_NULL)
        error = check_info(info, "info", &arguments->hints);
    if (!error)
        error = check_pointer(handle, "the new communicator's address");
    if (!error)
        error = check_pointer(tag, "stringtag");
    if (error)
        return error;
    if (strnlen(tag, MPI_MAX_STRINGTAG_LEN + 1) > MPI_MAX_STRINGTAG_LEN)
        return fail(MPI_ERR_ARG, "stringtag is longer than %d characters", MPI_MAX_STRINGTAG_LEN);
    for (; *tag; tag++)
        arguments->key = hash_combine(arguments->key, (unsigned char)*tag);
    return MPI_SUCCESS;
}

static int arguments_close(const struct arguments *arguments, int error, struct comm *comm, MPI_Comm *handle)
{
    if (!error && comm) {
        errhandler_attach(&comm->owner, arguments->errhandler);
        error = comm_deliver(&comm, comm_set_hints(comm, arguments->hints));
    }
    if (error && arguments->errhandler)
        errhandler_blame_new_object(OBJECT_COMM, arguments->errhandler);
    if (handle)
        *handle = comm_to_handle(comm);
    return error;
}

int comm_create_from_group(MPI_Group group, const char *tag, MPI_Info info, MPI_Errhandler errhandler,
                           MPI_Comm *handle)
{
    struct arguments arguments;
    struct comm *comm = NULL;
    int error = arguments_open(&arguments, group, tag, info, errhandler, handle);
    if (!error && arguments.group->rank != MPI_UNDEFINED)
        error = comm_from_group(&(struct group_call){.group = arguments.group, .key = arguments.key}, &comm);
    return arguments_close(&arguments, error, comm, handle);
}

static int check_leader(int leader, const char *name, const struct group *group)
{
    if (leader >= 0 && leader < group->size)
        return MPI_SUCCESS;
    return fail(MPI_ERR_RANK, "%s is %d, but its group has %d processes", name, leader, group->size);
}

static int find_leader_in(MPI_Group handle, int leader, const struct group *own, struct process *process)
{
    struct group *remote;
    int error = check_group(handle, "remote_group", &remote);
    if (!error)
        error = check_leader(leader, "remote_leader", remote);
    if (error)
        return error;
    *process = group_process(remote, leader);
    return groups_require_disjoint(own, remote);
}

/* Only the leader need know the remote group, so the local one makes a communicator to broadcast it. */
static int join_groups(const struct arguments *arguments, int leader, MPI_Group remote, int remote_leader,
                       struct comm **comm)
{
    if (arguments->group->rank == MPI_UNDEFINED)
        return fail(MPI_ERR_GROUP, "this process is not in local_group");
    struct comm *local;
    int error = check_leader(leader, "local_leader", arguments->group);
    if (!error)
        error =
            comm_from_group(&(struct group_call){.group = arguments->group, .key = arguments->key}, &local);
    if (error)
        return error;
    struct leader_arguments of_leader = {.key = arguments->key};
    if (local->rank == leader)
        of_leader.error = find_leader_in(remote, remote_leader, local->group, &of_leader.remote_leader);
    error = intercomm_from_leaders(local, leader, &of_leader, comm);
    comm_discard(&local);
    return error;
}

int intercomm_create_from_groups(MPI_Group group, int leader, MPI_Group remote, int remote_leader,
                                 const char *tag, MPI_Info info, MPI_Errhandler errhandler, MPI_Comm *handle)
{
    struct arguments arguments;
    struct comm *comm = NULL;
    int error = arguments_open(&arguments, group, tag, info, errhandler, handle);
    if (!error && group != MPI_GROUP_EMPTY && remote != MPI_GROUP_EMPTY)
        error = join_groups(&arguments, leader, remote, remote_leader, &comm);
    return arguments_close(&arguments, error, comm, handle);
}
