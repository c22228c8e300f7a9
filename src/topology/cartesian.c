/* Grids and tori. Ranks are in row-major order: the last coordinate changes fastest. */
#include "comm/construct.h"
#include "object/argument_checks.h"
#include "topology/topology.h"

/* Moves along a dimension in which neighbours' ranks are `stride` apart. */
static int move(const struct topology *grid, int rank, int dimension, int stride, int64_t distance)
{
    int length = grid->lengths[dimension];
    int from = rank / stride % length;
    int64_t to = from + distance;
    if (grid->periods[dimension])
        to = (to % length + length) % length;
    return to >= 0 && to < length ? rank + (int)(to - from) * stride : MPI_PROC_NULL;
}

/* Two in each dimension, the lower first. */
static void find_neighbors(struct comm *comm)
{
    struct topology *grid = comm->topology;
    int count = 2 * grid->dimension_count;
    int *ranks = topology_claim(grid, NULL, count);
    grid->header.neighbors = (struct neighbors){ranks, ranks, count, count, true};
    int stride = comm->size;
    for (int dimension = 0; dimension < grid->dimension_count; dimension++) {
        stride /= grid->lengths[dimension];
        *ranks++ = move(grid, comm->rank, dimension, stride, -1);
        *ranks++ = move(grid, comm->rank, dimension, stride, 1);
    }
}

/* Gives a new communicator, if any, the dimensions that remain, or all of them if `remains` is NULL. */
static int attach_grid(struct comm **comm, int count, const int *lengths, const int *periods,
                       const int *remains)
{
    if (!*comm)
        return MPI_SUCCESS;
    enum { NUMBERS_PER_DIMENSION = 4 }; /* a length, a period and two neighbours */
    int error = topology_create(*comm, MPI_CART, NUMBERS_PER_DIMENSION * (int64_t)count);
    if (error)
        return comm_deliver(comm, error);
    struct topology *grid = (*comm)->topology;
    grid->lengths = topology_claim(grid, NULL, count);
    grid->periods = topology_claim(grid, NULL, count);
    for (int dimension = 0; dimension < count; dimension++) {
        if (remains && !remains[dimension])
            continue;
        grid->lengths[grid->dimension_count] = lengths[dimension];
        grid->periods[grid->dimension_count++] = periods[dimension] != 0;
    }
    find_neighbors(*comm);
    return MPI_SUCCESS;
}

int cartesian_map(const struct comm *comm, int count, const int *lengths, int *rank)
{
    int error = check_at_least(count, 0, MPI_ERR_DIMS, "ndims");
    if (error)
        return error;
    int64_t size = 1;
    for (int dimension = 0; dimension < count; dimension++) {
        if (lengths[dimension] < 1)
            return fail(MPI_ERR_DIMS, "dims[%d] is %d, but must be at least 1", dimension,
                        lengths[dimension]);
        size = minimum(size * lengths[dimension], (int64_t)INT_MAX + 1);
    }
    return topology_map(comm, size, rank);
}

int cartesian_create(struct comm *parent, int count, const int *lengths, const int *periods,
                     struct comm **comm)
{
    int rank;
    int error = cartesian_map(parent, count, lengths, &rank);
    if (!error)
        error = comm_split(parent, rank == MPI_UNDEFINED ? MPI_UNDEFINED : 0, rank, comm);
    return error ? error : attach_grid(comm, count, lengths, periods, NULL);
}

/* Requires a grid, and an array with an element for each of its dimensions, or for as many as `room`. */
static int check_grid(const struct comm *comm, const int *array, int room, const char *name)
{
    int error = topology_require(comm, MPI_CART);
    return error ? error : check_array(array, minimum(room, comm->topology->dimension_count), name);
}

int cartesian_slice(struct comm *parent, const int *remains, struct comm **comm)
{
    int error = check_grid(parent, remains, INT_MAX, "remain_dims");
    if (error)
        return error;
    const struct topology *grid = parent->topology;
    int color = 0;
    int stride = parent->size;
    for (int dimension = 0; dimension < grid->dimension_count; dimension++) {
        int length = grid->lengths[dimension];
        stride /= length;
        if (!remains[dimension])
            color = color * length + parent->rank / stride % length;
    }
    error = comm_split(parent, color, 0, comm);
    return error ? error : attach_grid(comm, grid->dimension_count, grid->lengths, grid->periods, remains);
}

int cartesian_count_dimensions(const struct comm *comm, int *count)
{
    int error = topology_require(comm, MPI_CART);
    if (!error)
        *count = comm->topology->dimension_count;
    return error;
}

int cartesian_get(const struct comm *comm, int room, int *lengths, int *periods, int *coordinates)
{
    int error = cartesian_get_coordinates(comm, comm->rank, room, coordinates);
    if (error)
        return error;
    const struct topology *grid = comm->topology;
    error = copy_numbers_out(grid->lengths, grid->dimension_count, lengths, room, "dims");
    return error ? error : copy_numbers_out(grid->periods, grid->dimension_count, periods, room, "periods");
}

int cartesian_get_rank(const struct comm *comm, const int *coordinates, int *rank)
{
    int error = check_grid(comm, coordinates, INT_MAX, "coords");
    if (error)
        return error;
    const struct topology *grid = comm->topology;
    int reached = 0;
    int stride = comm->size;
    for (int dimension = 0; dimension < grid->dimension_count; dimension++) {
        stride /= grid->lengths[dimension];
        reached = move(grid, reached, dimension, stride, coordinates[dimension]);
        if (reached == MPI_PROC_NULL)
            return fail(MPI_ERR_ARG, "coords[%d] is %d, but that dimension is not periodic and has length %d",
                        dimension, coordinates[dimension], grid->lengths[dimension]);
    }
    *rank = reached;
    return MPI_SUCCESS;
}

int cartesian_get_coordinates(const struct comm *comm, int rank, int room, int *coordinates)
{
    int error = check_grid(comm, coordinates, room, "coords");
    if (!error)
        error = check_rank(rank, MPI_ERR_RANK, "rank", comm);
    if (error)
        return error;
    const struct topology *grid = comm->topology;
    int stride = comm->size;
    for (int dimension = 0; dimension < minimum(room, grid->dimension_count); dimension++) {
        stride /= grid->lengths[dimension];
        coordinates[dimension] = rank / stride % grid->lengths[dimension];
    }
    return MPI_SUCCESS;
}

int cartesian_shift(const struct comm *comm, int dimension, int distance, int *source, int *destination)
{
    int error = topology_require(comm, MPI_CART);
    if (error)
        return error;
    const struct topology *grid = comm->topology;
    if (dimension >= grid->dimension_count)
        return fail(MPI_ERR_ARG, "direction is %d, but the grid has %d dimensions", dimension,
                    grid->dimension_count);
    int stride = 1;
    for (int later = dimension + 1; later < grid->dimension_count; later++)
        stride *= grid->lengths[later];
    *source = move(grid, comm->rank, dimension, stride, -(int64_t)distance);
    *destination = move(grid, comm->rank, dimension, stride, distance);
    return MPI_SUCCESS;
}
