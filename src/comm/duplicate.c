/* MPI_Comm_dup and MPI_Comm_idup. A duplicate shares its parent's groups, so only ids are gathered. */
#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "comm/construct.h"
#include "comm/topology_reference.h"
#include "engine/revocation.h"
#include "engine/wait.h"
#include "object/attribute.h"

enum { IDS_ON_STACK = 256 };

struct duplication {
    struct task task;
    struct comm *comm; /* retained */
    struct request *request;
    struct request *allgather;
    struct draft_ids own;
    struct comm_id ids[];
};

static int64_t bytes_per_member(const struct comm *comm)
{
    return comm->united ? sizeof(struct draft_ids) : sizeof(struct comm_id);
}

static size_t bytes_of_ids(struct comm *comm)
{
    return comm_everyone(comm)->size * bytes_per_member(comm);
}

static int draft_duplicate(const struct comm *parent, struct comm **comm, struct draft_ids *own)
{
    int error = comm_draft(comm_is_inter(parent), comm, own);
    if (error)
        return error;
    comm_inherit(*comm, parent);
    return comm_copy_groups(*comm, parent);
}

int comm_duplicate_bare(struct comm *parent, struct comm **comm)
{
    *comm = NULL;
    struct comm_id few[IDS_ON_STACK];
    struct comm_id *ids = bytes_of_ids(parent) <= sizeof few ? few : malloc(bytes_of_ids(parent));
    if (!ids)
        return fail_no_memory("the ids of a communicator");
    struct draft_ids own;
    int error = draft_duplicate(parent, comm, &own);
    if (!error)
        error = internal_allgather(comm_everyone(parent), &own, ids, bytes_per_member(parent));
    if (!error)
        error = comm_take_ids(*comm, ids);
    if (ids != few)
        free(ids);
    return comm_deliver(comm, error);
}

static bool step(struct task *task)
{
    struct duplication *duplication = CONTAINER_OF(task, struct duplication, task);
    if (!request_is_complete(duplication->allgather))
        return false;
    int error = request_finish(duplication->allgather, NULL);
    if (!error)
        error = comm_take_ids(duplication->comm, duplication->ids);
    task_stop(task);
    comm_release(duplication->comm);
    request_complete(duplication->request, error);
    free(duplication);
    return true;
}

/* The task has freed everything by the time the request completes. */
static const struct request_class duplication_class = {.noun = "a nonblocking duplication",
                                                       .must_complete = true};

static int duplicate_nonblocking(struct comm *parent, struct comm **comm, struct request **request)
{
    struct duplication *duplication = calloc(1, sizeof *duplication + bytes_of_ids(parent));
    if (!duplication)
        return fail_no_memory("the ids of a communicator");
    int error = draft_duplicate(parent, comm, &duplication->own);
    if (!error)
        error = request_create(&duplication_class, parent, NULL, &duplication->request);
    if (!error)
        error = internal_start_allgather(comm_everyone(parent), &duplication->own, duplication->ids,
                                         bytes_per_member(parent), &duplication->allgather);
    if (error) {
        if (duplication->request)
            request_destroy(duplication->request);
        free(duplication);
        return error;
    }
    *request = duplication->request;
    duplication->comm = comm_retain(*comm);
    duplication->task.step = step;
    task_start(&duplication->task);
    return MPI_SUCCESS;
}

/* The caller's collectives on the duplicate would hang if a living member had failed to make it. So a barrier
 * follows, and any member at which that fails gives the duplicate up for all. */
int comm_duplicate_private(struct comm *parent, void *host, struct comm **comm)
{
    int error = comm_duplicate_bare(parent, comm);
    if (error)
        return error;
    object_retire(*comm);
    (*comm)->host = host;
    error = internal_barrier(comm_everyone(parent));
    comm_give_up(*comm, error);
    return comm_deliver(comm, error);
}

/* The attributes come last, so that a callback that fails in one process leaves no other waiting. */
int comm_duplicate(struct comm *parent, const struct info *hints, struct comm **comm,
                   struct request **request)
{
    int error = request ? duplicate_nonblocking(parent, comm, request) : comm_duplicate_bare(parent, comm);
    if (!error) {
        (*comm)->topology = topology_retain(parent->topology);
        error = comm_set_hints(*comm, hints);
    }
    if (!error)
        error = attributes_copy(parent, &parent->attributes, *comm, &(*comm)->attributes);
    if (error && request) {
        request_abandon(*request);
        *request = NULL;
    }
    return comm_deliver(comm, error);
}
