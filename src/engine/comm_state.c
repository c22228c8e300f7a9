#include "engine/comm_state.h"

#include <stdlib.h>

#include "boot/boot.h"
#include "engine/peer.h"
#include "engine/revocation.h"
#include "engine/unexpected.h"

/* A vacant slot keeps its generation, so that field lies beyond what a vacancy overwrites. */
_Static_assert(offsetof(struct comm, generation) >= sizeof(struct vacancy), "the generation must survive");

static int set_up_predefined(struct comm *comm, int first, int size)
{
    if (!comm)
        return fail_no_memory("a communicator");
    object_retire(comm);
    comm->references = 1;
    comm->common_id = comm_own_id(comm);
    struct group *group;
    int error = group_of_range(boot.job, first, 1, size, &group);
    if (error)
        return error;
    error = comm_set_groups(comm, group, group);
    group_release(group);
    return error;
}

int comm_prepare(void)
{
    size_t size = sizeof(struct comm);
    int error = set_up_predefined(object_predefine(OBJECT_COMM, size, COMM_WORLD), 0, boot.job->size);
    if (!error)
        error = set_up_predefined(object_predefine(OBJECT_COMM, size, COMM_SELF), boot.rank, 1);
    return error;
}

int comm_allocate(struct comm **result)
{
    struct comm *comm = object_take(OBJECT_COMM, sizeof *comm);
    if (!comm)
        return fail_no_memory("a communicator");
    struct object object = comm->owner.object;
    uint16_t generation = comm->generation + 1;
    memset(comm, 0, sizeof *comm);
    comm->owner.object = object;
    comm->generation = generation;
    comm->references = 1;
    *result = comm;
    return MPI_SUCCESS;
}

int comm_set_groups(struct comm *comm, struct group *group, struct group *targets)
{
    int error = group_prepare_peers(targets);
    if (error)
        return error;
    comm->group = group_retain(group);
    comm->targets = group_retain(targets);
    comm->rank = group->rank;
    comm->size = group->size;
    comm->target_count = targets->size;
    comm->peers = targets->peers;
    if (comm->closed_lanes)
        comm_hide_peers(comm);
    return MPI_SUCCESS;
}

int comm_set_ids(struct comm *comm, const struct comm_id *ids)
{
    int count = comm->target_count;
    int equal = 1;
    while (equal < count && ids[equal].slot == ids[0].slot && ids[equal].generation == ids[0].generation)
        equal++;
    if (count > 0)
        comm->common_id = ids[0];
    if (equal >= count)
        return MPI_SUCCESS;
    comm->ids = malloc(count * sizeof *ids);
    if (!comm->ids)
        return fail_no_memory("a communicator's ids");
    memcpy(comm->ids, ids, count * sizeof *ids);
    return MPI_SUCCESS;
}

const char *comm_name(const struct comm *comm)
{
    if (comm->name && comm->name[0])
        return comm->name;
    uint32_t index = object_index(comm);
    return index < COMM_PREDEFINED ? abi_predefined[OBJECT_COMM][index].name : "an unnamed communicator";
}

void comm_destroy(struct comm *comm)
{
    if (comm->finish)
        comm->finish(comm);
    for (int lane = 0; lane < LANES; lane++)
        if (match_first(&comm->lanes[lane].unexpected))
            unexpected_discard_all(&comm->lanes[lane].unexpected);
    if (comm->group) {
        if (comm->closed_lanes) {
            free(comm->peers);
            lost_or_revoked_count--;
        }
        group_release(comm->group);
        group_release(comm->targets);
    }
    free(comm->ids);
    free(comm->name);
    /* A slot that has used up its generations is never used again, so no id is ever given out twice. */
    if (comm->generation == UINT16_MAX)
        object_vacate(comm);
    else
        object_destroy(comm);
}

int comm_make_peer(struct comm *comm, int target, struct peer **result)
{
    struct peer *peer = peer_of(group_process(comm->targets, target));
    if (!peer)
        return fail_no_memory("a peer");
    comm->targets->peers[target] = peer;
    *result = peer;
    return peer_choose_transport(peer);
}
