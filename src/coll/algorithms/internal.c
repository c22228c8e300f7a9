#include "coll/algorithms/internal.h"

#include "coll/schedule/reduction.h"

static const struct form blocking = {FORM_BLOCKING, NULL};

/* All services are one kind of collective, so their terms carry the pattern in the place of the root. */
static struct plan *begin(struct plan *storage, struct comm *comm, enum collective pattern, int root,
                          int64_t bytes, const struct form *form)
{
    int variant = (int)((uint32_t)root * COLLECTIVE_SERVICE + pattern);
    return plan_begin(storage, comm, (struct terms){COLLECTIVE_SERVICE, OP_NULL, variant, bytes}, form);
}

static int allgather(struct comm *comm, const void *own, void *all, int64_t bytes, const struct form *form)
{
    struct plan storage;
    struct plan *plan = begin(&storage, comm, COLLECTIVE_ALLGATHER, 0, bytes, form);
    if (!plan)
        return MPI_ERR_NO_MEM;
    struct payload payload = payload_of_bytes(own, bytes);
    struct blocks blocks = blocks_of_bytes(all, bytes);
    plan_allgather(plan, plan->team, &payload, &blocks);
    return plan_end(plan, form);
}

int service_barrier(struct comm *comm)
{
    struct plan storage;
    struct plan *plan = begin(&storage, comm, COLLECTIVE_BARRIER, 0, 0, &blocking);
    if (!plan)
        return MPI_ERR_NO_MEM;
    plan_barrier(plan, plan->team);
    return plan_end(plan, &blocking);
}

int service_broadcast(struct comm *comm, int root, void *data, int64_t bytes)
{
    struct plan storage;
    struct plan *plan = begin(&storage, comm, COLLECTIVE_BROADCAST, root, bytes, &blocking);
    if (!plan)
        return MPI_ERR_NO_MEM;
    struct payload payload = payload_of_bytes(data, bytes);
    plan_broadcast(plan, plan->team, root, &payload);
    return plan_end(plan, &blocking);
}

int service_allgather(struct comm *comm, const void *own, void *all, int64_t bytes)
{
    return allgather(comm, own, all, bytes, &blocking);
}

int service_alltoall(struct comm *comm, const void *outgoing, void *incoming, int64_t bytes)
{
    struct plan storage;
    struct plan *plan = begin(&storage, comm, COLLECTIVE_ALLTOALL, 0, bytes, &blocking);
    if (!plan)
        return MPI_ERR_NO_MEM;
    struct blocks sent = blocks_of_bytes(outgoing, bytes);
    struct blocks received = blocks_of_bytes(incoming, bytes);
    plan_alltoall(plan, plan->team, outgoing == incoming ? &received : &sent, &received);
    return plan_end(plan, &blocking);
}

static void name_blocks(struct plan *plan, __typeof__(plan_send) *transfer, const char *next,
                        const int64_t *bytes)
{
    for (int rank = 0; rank < plan->team->size; next += bytes[rank++]) {
        struct payload block = payload_of_bytes(next, bytes[rank]);
        if (block.bytes > 0)
            transfer(plan, plan->team, rank, &block);
    }
}

int service_sparse_alltoall(struct comm *comm, const void *outgoing, const int64_t *outgoing_bytes,
                            void *incoming, const int64_t *incoming_bytes)
{
    struct plan storage;
    struct plan *plan = begin(&storage, comm, COLLECTIVE_NEIGHBOR_ALLTOALL, 0, BYTES_VARY, &blocking);
    if (!plan)
        return MPI_ERR_NO_MEM;
    name_blocks(plan, plan_receive, incoming, incoming_bytes);
    name_blocks(plan, plan_send, outgoing, outgoing_bytes);
    return plan_end(plan, &blocking);
}

int service_allreduce(struct comm *comm, void *values, int count, uint32_t datatype, uint32_t op)
{
    struct datatype *element = datatype_predefined(datatype);
    struct plan storage;
    struct plan *plan = begin(&storage, comm, COLLECTIVE_ALLREDUCE, 0, count * element->size, &blocking);
    if (!plan)
        return MPI_ERR_NO_MEM;
    plan->datatype = element;
    plan->op = op_predefined(op);
    plan_allreduce(plan, plan->team, values, values, count);
    return plan_end(plan, &blocking);
}

int service_start_allgather(struct comm *comm, const void *own, void *all, int64_t bytes,
                            struct request **request)
{
    return allgather(comm, own, all, bytes, &(struct form){FORM_NONBLOCKING, request});
}
