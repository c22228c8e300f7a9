/* The constructors whose members have no parent in common, or none that all of its members take part in. */
#include <stdlib.h>

#include "base/hash.h"
#include "comm/construct.h"
#include "comm/intercomm_create.h"
#include "object/argument_checks.h"
#include "object/errhandler.h"
#include "object/group_operations.h"

/* The arguments that both constructors of the sessions model take. */
struct charter {
    struct errhandler *errhandler;
    struct group *group;
    struct info *hints;
    uint64_t key;
};

int comm_from_meeting(const struct meeting *meeting, struct comm **comm)
{
    *comm = NULL;
    struct group *group = meeting->group;
    struct draft_ids *ids = malloc(group->size * sizeof *ids);
    if (!ids)
        return fail_no_memory("the ids of a communicator");
    struct draft_ids own;
    int error = comm_draft(false, comm, &own);
    if (!error)
        error = meeting_gather(meeting, &own, ids, sizeof own);
    if (!error) {
        (*comm)->session = group->session;
        error = comm_complete(*comm, group, ids, group, ids);
    }
    free(ids);
    return comm_deliver(comm, error);
}

/* A communicator is told from all others by one agreed process and its id there. */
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
    error = comm_from_meeting(&(struct meeting){.group = group, .key = key, .parent = parent}, comm);
    if (!error)
        comm_inherit(*comm, parent);
    return error;
}

/* The key comes from the leader that precedes the other, so both work out the same. */
static int find_remote_leader(const struct group *group, MPI_Comm handle, int rank, int tag,
                              struct introduction *introduction)
{
    struct comm *bridge;
    int error = check_comm(handle, "peer_comm", &bridge);
    if (!error)
        error = check_rank(rank, MPI_ERR_RANK, "remote_leader", bridge);
    if (error)
        return error;
    if (!comm_is_inter(bridge) && rank == bridge->rank)
        return fail(MPI_ERR_RANK, "remote_leader is %d, which is the local leader itself", rank);
    introduction->remote_leader = group_process(bridge->targets, rank);
    struct process self = group_process(group, group->rank);
    if (process_precedes(self, introduction->remote_leader))
        introduction->key = key_of_tag(tag, self, comm_own_id(bridge));
    else
        introduction->key = key_of_tag(tag, introduction->remote_leader, comm_id_at(bridge, rank));
    introduction->bridge = bridge;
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
    struct introduction introduction = {0};
    if (local->rank == leader)
        introduction.error = find_remote_leader(local->group, bridge, remote_leader, tag, &introduction);
    error = intercomm_introduce(local, leader, &introduction, comm);
    if (!error)
        comm_inherit(*comm, local);
    return error;
}

/* The arguments are checked here and not in the binding, since their errors go to the handler among them. */
static int charter_open(struct charter *charter, MPI_Group group, const char *tag, MPI_Info info,
                        MPI_Errhandler errhandler, const MPI_Comm *handle)
{
    *charter = (struct charter){0};
    int error = errhandler_for_unborn(OBJECT_COMM, errhandler, &charter->errhandler);
    if (!error)
        error = check_group(group, "the group", &charter->group);
    if (!error && info != MPI_INFO_NULL)
        error = check_info(info, "info", &charter->hints);
    if (!error)
        error = check_pointer(handle, "the new communicator's address");
    if (!error)
        error = check_pointer(tag, "stringtag");
    if (error)
        return error;
    if (strnlen(tag, MPI_MAX_STRINGTAG_LEN + 1) > MPI_MAX_STRINGTAG_LEN)
        return fail(MPI_ERR_ARG, "stringtag is longer than %d characters", MPI_MAX_STRINGTAG_LEN);
    for (; *tag; tag++)
        charter->key = hash_combine(charter->key, (unsigned char)*tag);
    return MPI_SUCCESS;
}

static int charter_close(const struct charter *charter, int error, struct comm *comm, MPI_Comm *handle)
{
    if (!error && comm) {
        errhandler_attach(&comm->owner, charter->errhandler);
        error = comm_deliver(&comm, comm_set_hints(comm, charter->hints));
    }
    if (error && charter->errhandler)
        errhandler_blame_unborn(OBJECT_COMM, charter->errhandler);
    if (handle)
        *handle = comm_to_handle(comm);
    return error;
}

int comm_create_from_group(MPI_Group group, const char *tag, MPI_Info info, MPI_Errhandler errhandler,
                           MPI_Comm *handle)
{
    struct charter charter;
    struct comm *comm = NULL;
    int error = charter_open(&charter, group, tag, info, errhandler, handle);
    if (!error && charter.group->rank != MPI_UNDEFINED)
        error = comm_from_meeting(&(struct meeting){.group = charter.group, .key = charter.key}, &comm);
    return charter_close(&charter, error, comm, handle);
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

/* Only the leader need know the remote group, so the others first get a communicator to hear of it on. */
static int join_groups(const struct charter *charter, int leader, MPI_Group remote, int remote_leader,
                       struct comm **comm)
{
    if (charter->group->rank == MPI_UNDEFINED)
        return fail(MPI_ERR_GROUP, "this process is not in local_group");
    struct comm *local;
    int error = check_leader(leader, "local_leader", charter->group);
    if (!error)
        error = comm_from_meeting(&(struct meeting){.group = charter->group, .key = charter->key}, &local);
    if (error)
        return error;
    struct introduction introduction = {.key = charter->key};
    if (local->rank == leader)
        introduction.error = find_leader_in(remote, remote_leader, local->group, &introduction.remote_leader);
    error = intercomm_introduce(local, leader, &introduction, comm);
    comm_discard(&local);
    return error;
}

int intercomm_create_from_groups(MPI_Group group, int leader, MPI_Group remote, int remote_leader,
                                 const char *tag, MPI_Info info, MPI_Errhandler errhandler, MPI_Comm *handle)
{
    struct charter charter;
    struct comm *comm = NULL;
    int error = charter_open(&charter, group, tag, info, errhandler, handle);
    if (!error && group != MPI_GROUP_EMPTY && remote != MPI_GROUP_EMPTY)
        error = join_groups(&charter, leader, remote, remote_leader, &comm);
    return charter_close(&charter, error, comm, handle);
}
