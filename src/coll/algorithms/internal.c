#include "coll/algorithms/internal.h"

#include "coll/algorithms/reductions.h"

static const struct form blocking = {FORM_BLOCKING, NULL};

/* Internal collectives share one kind in the signature, so its root field encodes their pattern too. */
static struct schedule *begin(struct schedule *storage, struct comm *comm, enum collective pattern, int root,
                              int64_t bytes, const struct form *form)
{
    int variant = (int)((uint32_t)root * COLLECTIVE_INTERNAL + pattern);
    return schedule_begin(storage, comm,
                          (struct coll_signature){COLLECTIVE_INTERNAL, OP_NULL, variant, bytes}, form);
}

static int allgather(struct comm *comm, const void *own, void *all, int64_t bytes, const struct form *form)
{
    struct schedule storage;
    struct schedule *schedule = begin(&storage, comm, COLLECTIVE_ALLGATHER, 0, bytes, form);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    struct payload payload = payload_of_bytes(own, bytes);
    struct blocks blocks = blocks_of_bytes(all, bytes);
    schedule_allgather(schedule, schedule->team, &payload, &blocks);
    return schedule_end(schedule, form);
}

int internal_barrier(struct comm *comm)
{
    struct schedule storage;
    struct schedule *schedule = begin(&storage, comm, COLLECTIVE_BARRIER, 0, 0, &blocking);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    schedule_barrier(schedule, schedule->team);
    return schedule_end(schedule, &blocking);
}

int internal_broadcast(struct comm *comm, int root, void *data, int64_t bytes)
{
    struct schedule storage;
    struct schedule *schedule = begin(&storage, comm, COLLECTIVE_BROADCAST, root, bytes, &blocking);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    struct payload payload = payload_of_bytes(data, bytes);
    schedule_broadcast(schedule, schedule->team, root, &payload);
    return schedule_end(schedule, &blocking);
}

int internal_allgather(struct comm *comm, const void *own, void *all, int64_t bytes)
{
    return allgather(comm, own, all, bytes, &blocking);
}

int internal_alltoall(struct comm *comm, const void *outgoing, void *incoming, int64_t bytes)
{
    struct schedule storage;
    struct schedule *schedule = begin(&storage, comm, COLLECTIVE_ALLTOALL, 0, bytes, &blocking);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    struct blocks sent = blocks_of_bytes(outgoing, bytes);
    struct blocks received = blocks_of_bytes(incoming, bytes);
    schedule_alltoall(schedule, schedule->team, outgoing == incoming ? &received : &sent, &received);
    return schedule_end(schedule, &blocking);
}

static void start_blocks(struct schedule *schedule, __typeof__(schedule_send) *transfer, const char *next,
                         const int64_t *bytes)
{
    for (int rank = 0; rank < schedule->team->size; next += bytes[rank++]) {
        struct payload block = payload_of_bytes(next, bytes[rank]);
        if (block.bytes > 0)
            transfer(schedule, schedule->team, rank, &block);
    }
}

int internal_sparse_alltoall(struct comm *comm, const void *outgoing, const int64_t *outgoing_bytes,
                             void *incoming, const int64_t *incoming_bytes)
{
    struct schedule storage;
    struct schedule *schedule = begin(&storage, comm, COLLECTIVE_NEIGHBOR_ALLTOALL, 0, BYTES_VARY, &blocking);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    start_blocks(schedule, schedule_receive, incoming, incoming_bytes);
    start_blocks(schedule, schedule_send, outgoing, outgoing_bytes);
    return schedule_end(schedule, &blocking);
}

int internal_allreduce(struct comm *comm, void *values, int count, uint32_t datatype, uint32_t op)
{
    struct datatype *element = datatype_predefined(datatype);
    struct schedule storage;
    struct schedule *schedule =
        begin(&storage, comm, COLLECTIVE_ALLREDUCE, 0, count * element->size, &blocking);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    schedule->datatype = element;
    schedule->op = op_predefined(op);
    schedule_allreduce(schedule, schedule->team, values, values, count);
    return schedule_end(schedule, &blocking);
}

int internal_start_allgather(struct comm *comm, const void *own, void *all, int64_t bytes,
                             struct request **request)
{
    return allgather(comm, own, all, bytes, &(struct form){FORM_NONBLOCKING, request});
}
