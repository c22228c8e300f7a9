#include "comm/share_addresses.h"

#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "net/net.h"

struct comm_callbacks comm_callbacks;

static int store_addresses(const struct group *group, const struct packed_address *addresses)
{
    int error = MPI_SUCCESS;
    for (int rank = 0; rank < group->size && !error; rank++) {
        if (addresses[rank].length == 0)
            return fail(MPI_ERR_OTHER, "rank %d cannot listen for other jobs", rank);
        error = job_set_address(group_process(group, rank), &addresses[rank]);
    }
    return error;
}

/* A member that cannot listen gives an empty network address, so that the call fails in all. */
int comm_share_addresses(struct comm *comm)
{
    struct packed_address *addresses = malloc(comm->size * sizeof *addresses);
    if (!addresses)
        return fail_no_memory("the addresses of a group");
    struct packed_address own = {0};
    int error = comm_callbacks.before_connecting_jobs ? comm_callbacks.before_connecting_jobs() : MPI_SUCCESS;
    if (!error)
        error = net_own_address(&own);
    error = first_error(error, internal_allgather(comm, &own, addresses, sizeof own));
    if (!error)
        error = store_addresses(comm->group, addresses);
    free(addresses);
    return error;
}
