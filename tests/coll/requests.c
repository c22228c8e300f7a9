/* Collectives as requests: many at once, started in different orders, outliving what they were given, and run
 * by several threads. Also wide arrays and long vectors.
 *
 * run: 2 5
 * run: 4 DUNLIN_ALGORITHMS=pretend-hosts
 */
#include <pthread.h>

#include "check.h"

enum { MANY = 300, RANK_LIMIT = 8, THREADS = 3 };

static int sum_of_ranks(void)
{
    return world_size * (world_size - 1) / 2;
}

static void test_many_outstanding(void)
{
    static int values[MANY];
    static MPI_Request requests[MANY];
    for (int i = 0; i < MANY; i++) {
        values[i] = i + world_rank;
        if (i % 2)
            MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Ibcast(&values[i], 1, MPI_INT, i % world_size, MPI_COMM_WORLD, &requests[i]);
        if (i % 100 == 0)
            MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int turn = 0; turn < MANY; turn++) {
        int i = world_rank % 2 ? turn : MANY - 1 - turn;
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK_EQUAL(values[i], i % 2 ? i * world_size + sum_of_ranks() : i + i % world_size);
    }
}

static void test_persistent_in_any_order(void)
{
    enum { COUNT = 7 };
    int values[COUNT], sums[COUNT];
    MPI_Request requests[COUNT], rotated[COUNT];
    for (int i = 0; i < COUNT; i++)
        MPI_Allreduce_init(&values[i], &sums[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                           &requests[i]);
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < COUNT; i++) {
            values[i] = round * i + world_rank;
            rotated[i] = requests[(i + world_rank * round) % COUNT];
        }
        MPI_Startall(COUNT, rotated);
        int highest;
        MPI_Allreduce(&world_rank, &highest, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        CHECK_EQUAL(highest, world_size - 1);
        MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < COUNT; i++)
            CHECK_EQUAL(sums[i], round * i * world_size + sum_of_ranks());
    }
    for (int i = 0; i < COUNT; i++)
        MPI_Request_free(&requests[i]);
}

/* For the first and the last of three ints. */
static void add_ends(void *left, void *right, int *count, MPI_Datatype *datatype)
{
    (void)datatype;
    for (int i = 0; i < 3 * *count; i++)
        if (i % 3 != 1)
            ((int *)right)[i] += ((int *)left)[i];
}

static void test_freed_while_pending(void)
{
    MPI_Comm comm;
    MPI_Datatype ends;
    MPI_Op op;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Op_create(add_ends, true, &op);
    int own[3] = {world_rank, 0, 1}, sums[3] = {0, -1, 0}, all[RANK_LIMIT][3] = {0};
    MPI_Request requests[2];
    MPI_Iallreduce(own, sums, 1, ends, op, comm, &requests[0]);
    MPI_Allgather_init(own, 1, ends, all, 1, ends, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Comm_free(&comm);
    MPI_Type_free(&ends);
    MPI_Op_free(&op);
    /* Reuses the memory of the old datatype, if that was freed. */
    MPI_Type_contiguous(5, MPI_CHAR, &ends);
    MPI_Start(&requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(sums[0] == sum_of_ranks() && sums[1] == -1 && sums[2] == world_size);
    for (int rank = 0; rank < world_size; rank++)
        CHECK(all[rank][0] == rank && all[rank][2] == 1);
    MPI_Request_free(&requests[1]);
    MPI_Type_free(&ends);
}

/* Rank 0 joins only after it has received from ranks whose collective is pending, and they wait in a receive.
 */
static void test_progress_in_other_calls(void)
{
    int sum;
    MPI_Request request;
    for (int rank = 1; world_rank == 0 && rank < world_size; rank++)
        MPI_Recv(NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Iallreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    if (world_rank > 0)
        MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int rank = 1; world_rank == 0 && rank < world_size; rank++)
        MPI_Send(NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, sum_of_ranks());
}

/* The standard asks for one order on all ranks, but mpi4py's agreement counts on this. */
static void test_nonblocking_around_blocking(void)
{
    for (int early = 0; early < world_size; early++) {
        int sum = -1, is_done;
        MPI_Request request;
        if (world_rank != early)
            MPI_Barrier(MPI_COMM_WORLD);
        MPI_Iallreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        if (world_rank == early) {
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
            CHECK(!is_done && sum == -1);
            MPI_Barrier(MPI_COMM_WORLD);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(sum, sum_of_ranks());
    }
}

static void test_wide_arrays(void)
{
    MPI_Count ones[RANK_LIMIT];
    MPI_Aint reversed[RANK_LIMIT];
    int values[RANK_LIMIT], sum;
    for (int rank = 0; rank < world_size; rank++) {
        ones[rank] = 1;
        reversed[rank] = world_size - 1 - rank;
    }
    MPI_Allgatherv_c(&world_rank, 1, MPI_INT, values, ones, reversed, MPI_INT, MPI_COMM_WORLD);
    MPI_Reduce_scatter_c(values, &sum, ones, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, reversed[world_rank] * world_size);
}

static void try_long_vectors(MPI_Comm comm, int *values, int count)
{
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < count; i++)
            values[i] = i * round + world_rank;
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm);
        if (world_rank != round)
            memset(values, 0, count * sizeof *values);
        MPI_Bcast(values, count, MPI_INT, round, comm);
        for (int i = 0; i < count; i++)
            CHECK_EQUAL(values[i], i * round * world_size + sum_of_ranks());
    }
}

/* Long vectors go through staging buffers in several segments, on more communicators than get one. The
 * even ranks free theirs at once, so the ranks reach that limit at different times. */
static void test_long_vectors_on_many_communicators(void)
{
    enum { COMMS = 10, COUNT = 170001 };
    MPI_Comm comms[COMMS];
    int *values = test_allocate(COUNT * sizeof *values);
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        try_long_vectors(comms[i], values, COUNT / 4);
        try_long_vectors(comms[i], values, i == 0 || i == COMMS - 1 ? COUNT : COUNT / 4);
        if (world_rank % 2 == 0)
            MPI_Comm_free(&comms[i]);
    }
    for (int i = 0; i < COMMS && world_rank % 2; i++)
        MPI_Comm_free(&comms[i]);
    free(values);
}

static void *reduce_in_thread(void *comm)
{
    for (int round = 0; round < 50; round++) {
        int value = round + world_rank;
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, *(MPI_Comm *)comm, &request);
        MPI_Barrier(*(MPI_Comm *)comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, round * world_size + sum_of_ranks());
    }
    return NULL;
}

static void test_threads(void)
{
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        CHECK_EQUAL(pthread_create(&threads[i], NULL, reduce_in_thread, &comms[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
}

int main(void)
{
    test_start_threads(MPI_THREAD_MULTIPLE);
    CHECK(world_size <= RANK_LIMIT);
    test_many_outstanding();
    test_persistent_in_any_order();
    test_freed_while_pending();
    test_progress_in_other_calls();
    test_nonblocking_around_blocking();
    test_wide_arrays();
    test_long_vectors_on_many_communicators();
    test_threads();
    return test_end();
}
