/* The steps that all constructors share. */
#include "comm/construct.h"

#include <stdlib.h>

#include "base/assert.h"
#include "coll/algorithms/lifecycle.h"
#include "comm/topology_reference.h"
#include "object/errhandler.h"
#include "object/group_operations.h"
#include "object/info.h"

static void release_parts(struct comm *comm)
{
    coll_state_destroy(comm);
    errhandler_attach(&comm->owner, NULL);
    info_destroy(comm->hints);
    topology_release(comm->topology);
    if (comm->local)
        comm_release(comm->local);
    if (comm->united)
        comm_release(comm->united);
}

static int draft_part(int part, struct comm **comm, struct draft_ids *own)
{
    int error = comm_allocate(comm);
    if (error) {
        *comm = NULL;
        return error;
    }
    (*comm)->finish = release_parts;
    own->parts[part] = comm_own_id(*comm);
    if (part != DRAFT_MAIN)
        object_retire(*comm);
    return MPI_SUCCESS;
}

int comm_draft(bool is_inter, struct comm **comm, struct draft_ids *own)
{
    *own = (struct draft_ids){0};
    int error = draft_part(DRAFT_MAIN, comm, own);
    if (!error && is_inter)
        error = draft_part(DRAFT_LOCAL, &(*comm)->local, own);
    if (!error && is_inter)
        error = draft_part(DRAFT_UNITED, &(*comm)->united, own);
    return comm_deliver(comm, error);
}

void comm_inherit(struct comm *comm, const struct comm *parent)
{
    errhandler_attach(&comm->owner, parent->owner.errhandler);
    comm->session = parent->session;
}

static int set_groups(struct comm *comm, struct group *group, struct group *remote, struct group *united)
{
    ASSERT(!united == !comm->united);
    int error = comm_set_groups(comm, group, remote);
    if (!error && united)
        error = comm_set_groups(comm->local, group, group);
    if (!error && united)
        error = comm_set_groups(comm->united, united, united);
    return error;
}

int comm_copy_groups(struct comm *comm, const struct comm *model)
{
    return set_groups(comm, model->group, model->targets, model->united ? model->united->group : NULL);
}

/* Picks one part from the ids of each member. */
static void copy_part(struct comm_id *column, const struct draft_ids *ids, int count, int part)
{
    for (int rank = 0; rank < count; rank++)
        column[rank] = ids[rank].parts[part];
}

static int set_ids(struct comm *comm, const struct draft_ids *ids, const struct draft_ids *remote_ids)
{
    struct comm_id *column = malloc(comm_everyone(comm)->size * sizeof *column);
    if (!column)
        return fail_no_memory("the ids of a communicator");
    copy_part(column, remote_ids, comm->target_count, DRAFT_MAIN);
    int error = comm_set_ids(comm, column);
    if (!error && comm->united) {
        copy_part(column, ids, comm->size, DRAFT_LOCAL);
        error = comm_set_ids(comm->local, column);
    }
    if (!error && comm->united) {
        copy_part(column + comm_local_offset(comm), ids, comm->size, DRAFT_UNITED);
        copy_part(column + comm_remote_offset(comm), remote_ids, comm->target_count, DRAFT_UNITED);
        error = comm_set_ids(comm->united, column);
    }
    free(column);
    return error;
}

int comm_take_ids(struct comm *comm, const struct comm_id *ids)
{
    if (!comm->united)
        return comm_set_ids(comm, ids);
    const struct draft_ids *all = (const struct draft_ids *)ids;
    return set_ids(comm, all + comm_local_offset(comm), all + comm_remote_offset(comm));
}

int comm_complete(struct comm *comm, struct group *group, const struct draft_ids *ids, struct group *remote,
                  const struct draft_ids *remote_ids)
{
    struct group *united = NULL;
    int error = comm->united ? group_unite(group, remote, &united) : MPI_SUCCESS;
    if (error)
        return error;
    error = set_groups(comm, group, remote, united);
    if (united)
        group_release(united);
    return error ? error : set_ids(comm, ids, remote_ids);
}
