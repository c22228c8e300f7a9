#include "topology/topology.h"

#include <stdlib.h>

#include "base/assert.h"
#include "comm/communicator.h"
#include "object/argument_checks.h"

int topology_create(struct comm *comm, int kind, int64_t numbers)
{
    ASSERT(!comm->topology);
    struct topology *topology = calloc(1, sizeof *topology + numbers * sizeof(int));
    if (!topology)
        return fail_no_memory("a topology");
    topology->header.references = 1;
    topology->kind = kind;
    topology->unclaimed = topology->numbers;
    comm->topology = topology;
    return MPI_SUCCESS;
}

int *topology_claim(struct topology *topology, const int *values, int64_t count)
{
    int *array = topology->unclaimed;
    topology->unclaimed += count;
    return values && count > 0 ? memcpy(array, values, count * sizeof *array) : array;
}

int topology_require(const struct comm *comm, int kind)
{
    if (comm->topology && comm->topology->kind == kind)
        return MPI_SUCCESS;
    const char *noun = kind == MPI_CART ? "Cartesian" : kind == MPI_GRAPH ? "graph" : "distributed graph";
    return fail(MPI_ERR_TOPOLOGY, "%s has no %s topology", comm_name(comm), noun);
}

int topology_map(const struct comm *comm, int64_t size, int *rank)
{
    int error = comm_require_intra(comm);
    if (error)
        return error;
    if (size > comm->size)
        return fail(MPI_ERR_ARG, "the topology needs more than the %d processes of %s", comm->size,
                    comm_name(comm));
    *rank = comm->rank < size ? comm->rank : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int copy_numbers_out(const int *values, int count, int *buffer, int room, const char *name)
{
    int64_t length = minimum(count, room);
    int error = check_array(buffer, length, name);
    if (!error && length > 0)
        memcpy(buffer, values, length * sizeof *buffer);
    return error;
}

int topology_test(const struct comm *comm, int *kind)
{
    *kind = comm->topology ? comm->topology->kind : MPI_UNDEFINED;
    return MPI_SUCCESS;
}
