/* Neighbourhood collectives in each form, on grids with edges and with tiny periodic dimensions, and on
 * graphs with repeated edges.
 *
 * run: 1 2 6
 */
#include "forms.h"

enum { LIMIT = 8, UNTOUCHED = -1 };

/* Block `i` arrives from `sources[i]`, which sent it as its block `sent_as[i]`. */
struct pattern {
    MPI_Comm comm;
    int degree;
    int sources[LIMIT];
    int sent_as[LIMIT];
};

/* Checks the blocks, which lie `step` apart from `first` on, and clears them. */
static void check_blocks(const struct pattern *pattern, int *first, int step, bool is_gathered)
{
    for (int i = 0; i < pattern->degree; i++, first += step) {
        int expected = pattern->sources[i] * LIMIT + (is_gathered ? 0 : pattern->sent_as[i]);
        CHECK_EQUAL(*first, pattern->sources[i] == MPI_PROC_NULL ? UNTOUCHED : expected);
        *first = UNTOUCHED;
    }
}

static void try_form(const struct pattern *pattern, enum form form)
{
    int out[LIMIT], in[LIMIT], ones[LIMIT], forward[LIMIT], backward[LIMIT];
    MPI_Aint absolute[LIMIT], backward_bytes[LIMIT];
    MPI_Datatype types[LIMIT];
    for (int i = 0; i < LIMIT; i++) {
        out[i] = world_rank * LIMIT + i;
        in[i] = UNTOUCHED;
        ones[i] = 1;
        forward[i] = i;
        backward[i] = LIMIT - 1 - i;
        backward_bytes[i] = backward[i] * (MPI_Aint)sizeof(int);
        MPI_Get_address(&out[i], &absolute[i]);
        types[i] = MPI_INT;
    }
    MPI_Comm comm = pattern->comm;
    RUN_FORM(form, Neighbor_allgather, neighbor_allgather, out, 1, MPI_INT, in, 1, MPI_INT, comm);
    check_blocks(pattern, in, 1, true);
    RUN_FORM(form, Neighbor_allgatherv, neighbor_allgatherv, out, 1, MPI_INT, in, ones, backward, MPI_INT,
             comm);
    check_blocks(pattern, &in[LIMIT - 1], -1, true);
    RUN_FORM(form, Neighbor_alltoall, neighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, comm);
    check_blocks(pattern, in, 1, false);
    RUN_FORM(form, Neighbor_alltoallv, neighbor_alltoallv, out, ones, forward, MPI_INT, in, ones, backward,
             MPI_INT, comm);
    check_blocks(pattern, &in[LIMIT - 1], -1, false);
    RUN_FORM(form, Neighbor_alltoallw, neighbor_alltoallw, MPI_BOTTOM, ones, absolute, types, in, ones,
             backward_bytes, types, comm);
    check_blocks(pattern, &in[LIMIT - 1], -1, false);
}

static void try_pattern(struct pattern *pattern)
{
    for (enum form form = BLOCKING; form < FORMS; form++)
        try_form(pattern, form);
    MPI_Comm_free(&pattern->comm);
}

static void try_grid(int periodic_mask)
{
    enum { DIMENSIONS = 3 };
    int sizes[DIMENSIONS] = {0, 0, 1}, periods[DIMENSIONS];
    MPI_Dims_create(world_size, DIMENSIONS, sizes);
    for (int i = 0; i < DIMENSIONS; i++)
        periods[i] = periodic_mask >> i & 1;
    struct pattern pattern = {.degree = 2 * DIMENSIONS};
    MPI_Cart_create(MPI_COMM_WORLD, DIMENSIONS, sizes, periods, false, &pattern.comm);
    for (int i = 0; i < pattern.degree; i += 2) {
        MPI_Cart_shift(pattern.comm, i / 2, 1, &pattern.sources[i], &pattern.sources[i + 1]);
        pattern.sent_as[i] = i + 1;
        pattern.sent_as[i + 1] = i;
    }
    try_pattern(&pattern);
}

/* Each rank sends twice to the next and once to itself; or, with a degree of zero, not at all. */
static void try_graph(int degree)
{
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    struct pattern pattern = {MPI_COMM_NULL, degree, {previous, world_rank, previous}, {0, 1, 2}};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, degree, pattern.sources, MPI_UNWEIGHTED, degree,
                                   (int[]){next, world_rank, next}, MPI_UNWEIGHTED, MPI_INFO_NULL, false,
                                   &pattern.comm);
    if (degree == 0)
        MPI_Neighbor_alltoallw(NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, pattern.comm);
    try_pattern(&pattern);
}

int main(void)
{
    test_start();
    for (int mask = 0; mask < 8; mask++)
        try_grid(mask);
    try_graph(3);
    try_graph(0);
    return test_end();
}
