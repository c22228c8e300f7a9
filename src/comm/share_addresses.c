/* A process listens for other jobs only once it is in a group that is about to meet one. */
#include "comm/share_addresses.h"

#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "net/net.h"

struct comm_callbacks comm_callbacks;

static int keep_packed_addresses(const struct group *group, const struct packed_address *packed_addresses)
{
    int error = MPI_SUCCESS;
    for (int rank = 0; rank < group->size && !error; rank++) {
        if (packed_addresses[rank].length == 0)
            return fail(MPI_ERR_OTHER, "rank %d cannot listen for other jobs", rank);
        error = job_set_address(group_process(group, rank), &packed_addresses[rank]);
    }
    return error;
}

/* A member that cannot listen gives an empty network address, so that the call fails in all. */
int comm_share_addresses(struct comm *comm)
{
    struct packed_address *packed_addresses = malloc(comm->size * sizeof *packed_addresses);
    if (!packed_addresses)
        return fail_no_memory("the addresses of a group");
    struct packed_address own = {0};
    int error = comm_callbacks.before_meeting_jobs ? comm_callbacks.before_meeting_jobs() : MPI_SUCCESS;
    if (!error)
        error = net_own_address(&own);
    error = first_error(error, internal_allgather(comm, &own, packed_addresses, sizeof own));
    if (!error)
        error = keep_packed_addresses(comm->group, packed_addresses);
    free(packed_addresses);
    return error;
}
