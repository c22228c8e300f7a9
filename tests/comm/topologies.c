/* Grids, graphs and distributed graphs, and balanced dimensions against a search of all products.
 * run: 1 7
 */
#include <limits.h>

#include "verify.h"

enum { EDGES = 40 };

/* The least factor can be no greater than this, among products of `count` factors up to `limit`. */
static int best_least_factor(int product, int count, int limit)
{
    if (count == 0)
        return product == 1 ? limit : 0;
    int best = 0;
    for (int factor = 1; factor <= limit && factor <= product; factor++) {
        int least = product % factor ? 0 : best_least_factor(product / factor, count - 1, factor);
        best = least > best ? least : best;
    }
    return best;
}

static int spread_of_choice(int product, int count)
{
    int lengths[40] = {0};
    MPI_Dims_create(product, count, lengths);
    for (int dimension = 0; dimension < count; dimension++) {
        CHECK(product % lengths[dimension] == 0 &&
              (dimension == 0 || lengths[dimension] <= lengths[dimension - 1]));
        product /= lengths[dimension];
    }
    CHECK_EQUAL(product, 1);
    return lengths[0] - lengths[count - 1];
}

static void test_dimensions(void)
{
    for (int product = 1 + world_rank; product <= 1000; product += world_size)
        for (int count = 1; count <= 5; count++) {
            int spread = spread_of_choice(product, count);
            for (int first = 1; first <= product; first++) {
                int least = product % first ? 0 : best_least_factor(product / first, count - 1, first);
                CHECK(least == 0 || first - least >= spread);
            }
        }
    CHECK_EQUAL(spread_of_choice(INT_MAX, 3), INT_MAX - 1);
    CHECK_EQUAL(spread_of_choice(1 << 30, 40), 1);
    CHECK_EQUAL(spread_of_choice(2095133040, 13), 19 - 2);
    int lengths[] = {0, 3, 0};
    MPI_Dims_create(24, 3, lengths);
    CHECK(lengths[0] == 4 && lengths[1] == 3 && lengths[2] == 2);
}

static int kind_of(MPI_Comm comm)
{
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

static void test_slices(MPI_Comm grid, int row, int column)
{
    MPI_Comm slice;
    int count, length, period, coordinate;
    MPI_Cart_sub(grid, (int[]){true, false}, &slice);
    MPI_Cartdim_get(slice, &count);
    MPI_Cart_get(slice, 1, &length, &period, &coordinate);
    CHECK(count == 1 && length == 2 && !period && coordinate == row);
    struct members members = members_between(column, 6, 3);
    verify_and_free(slice, &members, NULL);
    MPI_Cart_sub(grid, (int[]){false, false}, &slice);
    MPI_Cartdim_get(slice, &count);
    CHECK_EQUAL(count, 0);
    members = members_between(world_rank, world_rank + 1, 1);
    verify_and_free(slice, &members, NULL);
}

/* Two rows, each a ring of three. */
static void test_grid(void)
{
    int lengths[] = {2, 3}, periods[] = {false, 5}, coordinates[2], rank, source;
    MPI_Comm original, grid;
    MPI_Cart_create(MPI_COMM_WORLD, 2, lengths, periods, true, &original);
    MPI_Cart_map(MPI_COMM_WORLD, 2, lengths, periods, &rank);
    CHECK_EQUAL(rank, world_rank < 6 ? world_rank : MPI_UNDEFINED);
    CHECK_EQUAL(original == MPI_COMM_NULL, world_rank >= 6);
    if (world_rank >= 6)
        return;
    MPI_Comm_dup(original, &grid);
    MPI_Comm_free(&original);
    int row = world_rank / 3, column = world_rank % 3;
    MPI_Cart_get(grid, 2, lengths, periods, coordinates);
    CHECK(kind_of(grid) == MPI_CART && periods[1] == 1 && coordinates[0] == row && coordinates[1] == column);
    MPI_Cart_rank(grid, (int[]){1, -4}, &rank);
    CHECK_EQUAL(rank, 5);
    MPI_Cart_shift(grid, 1, INT_MIN, &source, &rank);
    CHECK(rank == 3 * row + (column + 1) % 3 && source == 3 * row + (column + 2) % 3);
    MPI_Cart_shift(grid, 0, 1, &source, &rank);
    CHECK(rank == (row ? MPI_PROC_NULL : 3 + column) && source == (row ? column : MPI_PROC_NULL));

    int received[] = {-1, -1, -1, -1};
    MPI_Neighbor_allgather(&world_rank, 1, MPI_INT, received, 1, MPI_INT, grid);
    CHECK(received[row] == -1 && received[!row] == (world_rank + 3) % 6);
    CHECK(received[2] == 3 * row + (column + 2) % 3 && received[3] == 3 * row + (column + 1) % 3);
    test_slices(grid, row, column);

    MPI_Comm_set_errhandler(grid, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Cart_rank(grid, lengths, &rank), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Cart_coords(grid, 6, 2, coordinates), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Cart_shift(grid, 2, 1, &source, &rank), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Graph_neighbors_count(grid, 0, &rank), MPI_ERR_TOPOLOGY);
    MPI_Comm_free(&grid);
}

static void test_graph(void)
{
    const int ends[] = {2, 3, 4, 4}, edges[] = {2, 1, 0, 0};
    MPI_Comm graph;
    MPI_Graph_create(MPI_COMM_WORLD, 4, ends, edges, false, &graph);
    CHECK_EQUAL(graph == MPI_COMM_NULL, world_rank >= 4);
    if (world_rank >= 4)
        return;
    int nodes, count, got_ends[4], got_edges[4], neighbors[2], received[2];
    MPI_Graphdims_get(graph, &nodes, &count);
    MPI_Graph_get(graph, 4, 4, got_ends, got_edges);
    CHECK(kind_of(graph) == MPI_GRAPH && nodes == 4 && count == 4);
    CHECK(memcmp(ends, got_ends, sizeof ends) == 0 && memcmp(edges, got_edges, sizeof edges) == 0);
    MPI_Graph_neighbors_count(graph, world_rank, &count);
    CHECK_EQUAL(count, "2110"[world_rank] - '0');
    MPI_Graph_neighbors(graph, world_rank, 2, neighbors);
    MPI_Neighbor_allgather(&world_rank, 1, MPI_INT, received, 1, MPI_INT, graph);
    CHECK(memcmp(neighbors, received, count * sizeof(int)) == 0);
    MPI_Comm_free(&graph);
}

/* An edge's weight is its number. Each arrives where it should, and matches its other end. */
static void verify_edges(MPI_Comm graph, const int *from, const int *to)
{
    int in_count, out_count, is_weighted;
    int sources[EDGES], in_weights[EDGES], destinations[EDGES], out_weights[EDGES], received[EDGES];
    MPI_Dist_graph_neighbors_count(graph, &in_count, &out_count, &is_weighted);
    MPI_Dist_graph_neighbors(graph, EDGES, sources, in_weights, EDGES, destinations, out_weights);
    MPI_Neighbor_alltoall(out_weights, 1, MPI_INT, received, 1, MPI_INT, graph);
    CHECK(is_weighted && kind_of(graph) == MPI_DIST_GRAPH);
    for (int position = 0; position < in_count; position++) {
        int edge = in_weights[position];
        CHECK(received[position] == edge && from[edge] == sources[position] && to[edge] == world_rank);
    }
    for (int edge = 0; edge < EDGES; edge++) {
        in_count -= to[edge] == world_rank;
        out_count -= from[edge] == world_rank;
    }
    CHECK(in_count == 0 && out_count == 0);
}

static void test_distributed_graph(uint64_t *random)
{
    int from[EDGES], to[EDGES], sources[EDGES], degrees[EDGES], destinations[EDGES], weights[2][EDGES];
    int count = 0;
    for (int edge = 0; edge < EDGES; edge++) {
        from[edge] = sources[count] = random_below(random, world_size);
        to[edge] = destinations[count] = random_below(random, world_size);
        degrees[count] = 1;
        weights[0][count] = edge;
        count += random_below(random, (world_size + 1) / 2) == world_rank;
    }
    MPI_Comm graph, adjacent;
    MPI_Dist_graph_create(MPI_COMM_WORLD, count, sources, degrees, destinations,
                          count ? weights[0] : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, true, &graph);
    verify_edges(graph, from, to);

    int in_count, out_count, is_weighted;
    MPI_Dist_graph_neighbors_count(graph, &in_count, &out_count, &is_weighted);
    MPI_Dist_graph_neighbors(graph, in_count, sources, weights[0], out_count, destinations, weights[1]);
    MPI_Dist_graph_create_adjacent(graph, in_count, sources, weights[0], out_count, destinations, weights[1],
                                   MPI_INFO_NULL, false, &adjacent);
    verify_edges(adjacent, from, to);
    MPI_Comm_free(&adjacent);
    MPI_Dist_graph_create_adjacent(graph, in_count, sources, MPI_UNWEIGHTED, out_count, destinations,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, false, &adjacent);
    MPI_Dist_graph_neighbors_count(adjacent, &in_count, &out_count, &is_weighted);
    CHECK(!is_weighted);
    MPI_Comm_free(&adjacent);
    MPI_Comm_free(&graph);
}

static void test_bad_arguments(void)
{
    MPI_Comm comm, self = MPI_COMM_SELF;
    int zero[] = {0, 0}, one[] = {1, 1}, huge[] = {65536, 65536}, negative[] = {-1}, count;
    CHECK_EQUAL(kind_of(MPI_COMM_WORLD), MPI_UNDEFINED);
    CHECK_ERROR(MPI_Dims_create(7, 2, huge), MPI_ERR_DIMS);
    CHECK_ERROR(MPI_Dims_create(2, 2, one), MPI_ERR_DIMS);
    CHECK_ERROR(MPI_Dims_create(2, 1, negative), MPI_ERR_DIMS);
    CHECK_ERROR(MPI_Cartdim_get(self, &count), MPI_ERR_TOPOLOGY);
    CHECK_ERROR(MPI_Cart_create(self, 2, huge, zero, false, &comm), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Cart_create(self, 2, zero, zero, false, &comm), MPI_ERR_DIMS);
    CHECK_ERROR(MPI_Graph_create(self, 1, one, one, false, &comm), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Graph_create(self, 1, negative, zero, false, &comm), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Dist_graph_create(self, 1, zero, one, one, one, MPI_INFO_NULL, false, &comm),
                MPI_ERR_RANK);
    CHECK_ERROR(MPI_Dist_graph_create(self, 1, zero, one, zero, negative, MPI_INFO_NULL, false, &comm),
                MPI_ERR_ARG);
    CHECK_ERROR(
        MPI_Dist_graph_create(self, 1, zero, one, zero, MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, false, &comm),
        MPI_ERR_ARG);
}

int main(void)
{
    test_start();
    test_dimensions();
    if (world_size >= 6) {
        test_grid();
        test_graph();
    }
    uint64_t random = test_seed();
    for (int round = 0; round < 10; round++)
        test_distributed_graph(&random);
    test_return_errors();
    test_bad_arguments();
    return test_end();
}
