#include "coll/algorithms/neighborhood.h"

#include "coll/algorithms/collectives.h"

static void exchange(struct schedule *schedule, const struct neighbors *neighbors,
                     const struct blocks *outgoing, const struct blocks *incoming)
{
    schedule->is_direct = true;
    for (int i = 0; i < neighbors->destination_count; i++) {
        struct payload block = blocks_get(outgoing, i);
        if (neighbors->destinations[i] != MPI_PROC_NULL)
            schedule_send(schedule, schedule->team, neighbors->destinations[i], &block);
    }
    /* In a periodic dimension of length 1 or 2, both neighbours are one process. It sends downwards first,
     * and that block arrives from above, so the two receives are posted in swapped order. */
    for (int order = 0; order < neighbors->source_count; order++) {
        int i = neighbors->is_cartesian ? order ^ 1 : order;
        struct payload block = blocks_get(incoming, i);
        if (neighbors->sources[i] != MPI_PROC_NULL)
            schedule_receive(schedule, schedule->team, neighbors->sources[i], &block);
    }
}

static int exchange_with_neighbors(enum collective collective, struct blocks *outgoing,
                                   struct blocks *incoming, struct comm *comm, const struct form *form)
{
    const struct neighbors *neighbors = comm_neighbors(comm);
    if (!neighbors)
        return fail(MPI_ERR_TOPOLOGY, "%s has no topology, so its ranks have no neighbours", comm_name(comm));
    bool repeats_block = collective == COLLECTIVE_NEIGHBOR_ALLGATHER;
    int error =
        check_blocks(outgoing, (int)minimum(neighbors->destination_count, repeats_block ? 1 : INT32_MAX));
    if (!error)
        error = check_blocks(incoming, neighbors->source_count);
    if (error)
        return error;
    if (repeats_block)
        outgoing->stride = 0;
    struct schedule storage;
    struct schedule *schedule = schedule_begin(
        &storage, comm, (struct coll_signature){.collective = collective, .bytes = BYTES_VARY}, form);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    exchange(schedule, neighbors, outgoing, incoming);
    return schedule_end(schedule, form);
}

int coll_neighbor_allgather(struct blocks *own, struct blocks *incoming, struct comm *comm,
                            const struct form *form)
{
    return exchange_with_neighbors(COLLECTIVE_NEIGHBOR_ALLGATHER, own, incoming, comm, form);
}

int coll_neighbor_alltoall(struct blocks *outgoing, struct blocks *incoming, struct comm *comm,
                           const struct form *form)
{
    return exchange_with_neighbors(COLLECTIVE_NEIGHBOR_ALLTOALL, outgoing, incoming, comm, form);
}
