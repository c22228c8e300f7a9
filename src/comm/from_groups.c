/* The constructors whose members have no parent in common, or none that all of its members take part in. */
#include <stdlib.h>

#include "abi/binding.h"
#include "boot/boot.h"
#include "coll/services.h"
#include "comm/construct.h"
#include "comm/groups.h"
#include "comm/meeting.h"

/* What a leader has to tell its group about the other one. */
struct introduction {
    struct {
        int64_t length; /* zero if the leader failed */
        uint64_t key;
    } header;
    void *bytes; /* the encoded group, from malloc */
    struct process remote_leader;
};

/* The arguments that both constructors of the sessions model take. */
struct charter {
    struct errhandler *errhandler;
    struct group *group;
    struct info *hints;
    uint64_t key;
};

static int gather_and_complete(struct group *group, struct group *remote, struct group *everyone,
                               uint64_t key, struct comm **comm)
{
    *comm = NULL;
    struct draft_ids *ids = malloc(everyone->size * sizeof *ids);
    if (!ids)
        return fail_no_memory("the ids of a communicator");
    struct draft_ids own;
    int error = comm_draft(group != remote, comm, &own);
    if (!error)
        error = meeting_gather(everyone, key, &own, ids, sizeof own);
    if (!error) {
        int offset = everyone->rank - group->rank;
        int remote_offset = offset == 0 ? everyone->size - remote->size : 0;
        (*comm)->session = group->session;
        error = comm_complete(*comm, group, ids + offset, remote, ids + remote_offset);
    }
    free(ids);
    return comm_deliver(comm, error);
}

int comm_from_group(struct group *group, uint64_t key, struct comm **comm)
{
    return gather_and_complete(group, group, group, key, comm);
}

int intercomm_from_groups(struct group *group, struct group *remote, uint64_t key, struct comm **comm)
{
    struct group *united;
    int error = group_unite(group, remote, &united);
    if (error)
        return error;
    error = gather_and_complete(group, remote, united, key, comm);
    group_release(united);
    return error;
}

/* A communicator is told from all others by one agreed process and its id there. */
static uint64_t key_of_tag(int tag, struct process process, struct comm_id id)
{
    return hash_combine(hash_combine(hash_combine(process_hash(process), tag), id.slot), id.generation);
}

int comm_create_group(struct comm *parent, struct group *group, int tag, struct comm **comm)
{
    int error = comm_require_intra(parent);
    if (!error)
        error = comm_require_subgroup(parent, group);
    if (error || group->rank == MPI_UNDEFINED)
        return error;
    uint64_t key = key_of_tag(tag, group_process(parent->group, 0), comm_id_at(parent, 0));
    error = comm_from_group(group, key, comm);
    if (!error)
        comm_inherit(*comm, parent);
    return error;
}

/* Each of two leaders gives an introduction of its own group, and gets the other's in its place. */
static int swap_within(struct group *pair, struct introduction *introduction)
{
    uint64_t key = introduction->header.key;
    int64_t lengths[2];
    int error = meeting_gather(pair, key, &introduction->header.length, lengths, sizeof *lengths);
    if (error)
        return error;
    int64_t longest = maximum(lengths[0], lengths[1]);
    char *own = calloc(3, longest);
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

static int swap_introductions(const struct group *group, struct introduction *introduction)
{
    struct process self = group_process(group, group->rank);
    struct process other = introduction->remote_leader;
    bool is_first = process_precedes(self, other);
    struct group *pair;
    int error =
        group_of_members((struct process[]){is_first ? self : other, is_first ? other : self}, 2, &pair);
    if (error)
        return error;
    error = group_encode(group, &introduction->bytes, &introduction->header.length);
    if (!error)
        error = swap_within(pair, introduction);
    group_release(pair);
    return error;
}

/* Collective over `local`. Only the leader has an introduction, or else an error. */
static int hear_introduction(struct comm *local, int leader, struct introduction *introduction,
                             int leader_error, struct group **remote)
{
    if (leader_error)
        introduction->header.length = 0;
    int error = service_broadcast(local, leader, &introduction->header, sizeof introduction->header);
    int64_t length = introduction->header.length;
    if (error || leader_error)
        return leader_error ? leader_error : error;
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
        error = swap_introductions(local->group, introduction);
    struct group *remote;
    error = hear_introduction(local, leader, introduction, error, &remote);
    if (!error)
        group_release(remote);
    return error;
}

static int introduce(struct comm *local, int leader, struct introduction *introduction, int leader_error,
                     struct comm **comm)
{
    struct group *remote;
    int error = hear_introduction(local, leader, introduction, leader_error, &remote);
    if (error)
        return error;
    remote->session = local->group->session;
    int common = 0;
    bool spans_jobs = !is_of_own_job(local->group) || !is_of_own_job(remote);
    if (spans_jobs)
        error = group_count_common(local->group, remote, &common);
    if (!error && spans_jobs && common == 0)
        error = exchange_cards(local, leader, introduction);
    if (!error)
        error = intercomm_from_groups(local->group, remote, introduction->header.key, comm);
    group_release(remote);
    return error;
}

static int meet_remote_leader(const struct group *group, MPI_Comm handle, int rank, int tag,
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
        introduction->header.key = key_of_tag(tag, self, comm_own_id(bridge));
    else
        introduction->header.key = key_of_tag(tag, introduction->remote_leader, comm_id_at(bridge, rank));
    return swap_introductions(group, introduction);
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
        error = meet_remote_leader(local->group, bridge, remote_leader, tag, &introduction);
    error = introduce(local, leader, &introduction, error, comm);
    if (!error)
        comm_inherit(*comm, local);
    free(introduction.bytes);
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
        error = comm_from_group(charter.group, charter.key, &comm);
    return charter_close(&charter, error, comm, handle);
}

static int check_leader(int leader, const char *name, const struct group *group)
{
    if (leader >= 0 && leader < group->size)
        return MPI_SUCCESS;
    return fail(MPI_ERR_RANK, "%s is %d, but its group has %d processes", name, leader, group->size);
}

static int describe_remote_group(MPI_Group handle, int leader, struct introduction *introduction)
{
    struct group *remote;
    int error = check_group(handle, "remote_group", &remote);
    if (!error)
        error = check_leader(leader, "remote_leader", remote);
    if (error)
        return error;
    introduction->remote_leader = group_process(remote, leader);
    return group_encode(remote, &introduction->bytes, &introduction->header.length);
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
        error = comm_from_group(charter->group, charter->key, &local);
    if (error)
        return error;
    struct introduction introduction = {.header.key = charter->key};
    if (local->rank == leader)
        error = describe_remote_group(remote, remote_leader, &introduction);
    error = introduce(local, leader, &introduction, error, comm);
    free(introduction.bytes);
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
