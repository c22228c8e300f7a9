/* Hundreds of ranks, and the windows and deep trees that only many ranks reach.
 *
 * over a fabric at most 20 ranks: each pair needs an endpoint, which for hundreds takes minutes
 * with device buffers at most 20 ranks: more would add time and no path
 * run: 256
 * run: 70 DUNLIN_ALGORITHMS=barrier-dissemination,bcast-bushy,gather-tree,scatter-tree,allgather-bruck
 * run: 70 DUNLIN_ALGORITHMS=alltoall-pairwise,reduce-tree,allreduce-halving
 */
#include "check.h"

/* Long enough for each pair to exchange its own message. */
enum { WORDS = 80 };

static void test_alltoall(int words, bool is_in_place)
{
    int total = world_size * words;
    int *out = test_allocate(2 * sizeof *out * total);
    int *in = is_in_place ? out : out + total;
    for (int i = 0; i < total; i++)
        out[i] = world_rank * total + i;
    MPI_Request request;
    MPI_Ialltoall(is_in_place ? MPI_IN_PLACE : out, words, MPI_INT, in, words, MPI_INT, MPI_COMM_WORLD,
                  &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < total; i++)
        CHECK_EQUAL(in[i], i / words * total + world_rank * words + i % words);
    free(out);
}

static void test_trees(void)
{
    int root = world_size / 3, value = world_rank;
    int *all = test_allocate(world_size * sizeof *all);
    MPI_Gather(&world_rank, 1, MPI_INT, all, 1, MPI_INT, root, MPI_COMM_WORLD);
    for (int rank = 0; rank < world_size; rank++)
        all[rank] *= 2;
    MPI_Scatter(all, 1, MPI_INT, &value, 1, MPI_INT, root, MPI_COMM_WORLD);
    MPI_Allgather(&value, 1, MPI_INT, all, 1, MPI_INT, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, all, world_size, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int rank = 0; rank < world_size; rank++)
        CHECK_EQUAL(all[rank], 2 * rank * world_size);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Scan(&world_rank, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(value, world_rank * (world_rank + 1) / 2);
    MPI_Bcast(&value, 1, MPI_INT, root, MPI_COMM_WORLD);
    CHECK_EQUAL(value, root * (root + 1) / 2);
    free(all);
}

int main(void)
{
    test_start();
    test_alltoall(1, false);
    test_alltoall(WORDS, false);
    test_alltoall(WORDS, true);
    test_trees();
    return test_end();
}
