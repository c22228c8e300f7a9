/* Bad arguments and ranks that disagree give the right error, leave nobody waiting, and spoil nothing later.
 *
 * with all buffers on the device: a part of an array must overlap the whole
 * run: 2 5
 * run: 5 DUNLIN_ALGORITHMS=bcast-binomial,allreduce-doubling
 * run: 5 DUNLIN_ALGORITHMS=allreduce-staged
 * run: 5 DUNLIN_ALGORITHMS=barrier-meeting,allreduce-meeting
 */
#include "forms.h"

enum { RANK_LIMIT = 8 };

#define WORLD MPI_COMM_WORLD
#define REFUSED(expected, ...) CHECK_ERROR(RUN_FORM(form, __VA_ARGS__), expected)

static int in[2 * RANK_LIMIT], out[2 * RANK_LIMIT];
static const int ones[RANK_LIMIT] = {1, 1, 1, 1, 1, 1, 1, 1}, zeros[RANK_LIMIT],
                 negative[RANK_LIMIT] = {1, -1};

static void test_bad_movements(enum form form)
{
    MPI_Datatype loose, nulls[RANK_LIMIT];
    MPI_Type_contiguous(2, MPI_INT, &loose);
    for (int i = 0; i < RANK_LIMIT; i++)
        nulls[i] = MPI_DATATYPE_NULL;
    REFUSED(MPI_ERR_COMM, Barrier, barrier, MPI_COMM_NULL);
    REFUSED(MPI_ERR_ROOT, Bcast, bcast, in, 1, MPI_INT, world_size, WORLD);
    REFUSED(MPI_ERR_ROOT, Bcast, bcast, in, 1, MPI_INT, MPI_ROOT, WORLD);
    REFUSED(MPI_ERR_COUNT, Bcast, bcast, in, -1, MPI_INT, 0, WORLD);
    REFUSED(MPI_ERR_TYPE, Bcast, bcast, in, 1, MPI_DATATYPE_NULL, 0, WORLD);
    CHECK_ERROR(MPI_Bcast(NULL, 0, MPI_DATATYPE_NULL, 0, WORLD), MPI_SUCCESS);
    REFUSED(MPI_ERR_TYPE, Bcast, bcast, in, 1, loose, 0, WORLD);
    REFUSED(MPI_ERR_BUFFER, Bcast, bcast, NULL, 1, MPI_INT, 0, WORLD);
    REFUSED(MPI_ERR_BUFFER, Bcast, bcast, MPI_IN_PLACE, 1, MPI_INT, 0, WORLD);
    REFUSED(MPI_ERR_BUFFER, Gather, gather, MPI_IN_PLACE, 1, MPI_INT, NULL, 1, MPI_INT, 0, WORLD);
    REFUSED(MPI_ERR_BUFFER, Scatter, scatter, in, 1, MPI_INT, in, 1, MPI_INT, 0, MPI_COMM_SELF);
    REFUSED(MPI_ERR_BUFFER, Allgather, allgather, &in[world_rank], 1, MPI_INT, in, 1, MPI_INT, WORLD);
    REFUSED(MPI_ERR_COUNT, Allgatherv, allgatherv, out, 1, MPI_INT, in, negative, zeros, MPI_INT, WORLD);
    REFUSED(MPI_ERR_ARG, Allgatherv, allgatherv, out, 1, MPI_INT, in, NULL, zeros, MPI_INT, WORLD);
    REFUSED(MPI_ERR_ARG, Alltoallv, alltoallv, out, ones, NULL, MPI_INT, in, ones, zeros, MPI_INT, WORLD);
    REFUSED(MPI_ERR_BUFFER, Alltoallv, alltoallv, out, ones, ones, MPI_INT, NULL, ones, ones, MPI_INT, WORLD);
    REFUSED(MPI_ERR_BUFFER, Alltoall, alltoall, in, 1, MPI_INT, in, 1, MPI_INT, WORLD);
    REFUSED(MPI_ERR_TYPE, Alltoallw, alltoallw, out, ones, zeros, nulls, in, ones, zeros, nulls, WORLD);
    REFUSED(MPI_SUCCESS, Alltoallw, alltoallw, NULL, zeros, zeros, nulls, NULL, zeros, zeros, nulls, WORLD);
    REFUSED(MPI_ERR_TOPOLOGY, Neighbor_alltoall, neighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, WORLD);
    MPI_Type_free(&loose);
}

static void test_bad_reductions(enum form form)
{
    REFUSED(MPI_ERR_OP, Reduce, reduce, out, in, 1, MPI_INT, MPI_OP_NULL, 0, WORLD);
    REFUSED(MPI_ERR_TYPE, Reduce, reduce, out, in, 1, MPI_DATATYPE_NULL, MPI_SUM, 0, WORLD);
    REFUSED(MPI_ERR_OP, Allreduce, allreduce, out, in, 1, MPI_FLOAT, MPI_BAND, WORLD);
    REFUSED(MPI_ERR_OP, Allreduce, allreduce, out, in, 1, MPI_INT, MPI_REPLACE, WORLD);
    REFUSED(MPI_ERR_BUFFER, Allreduce, allreduce, in, in, 1, MPI_INT, MPI_SUM, WORLD);
    REFUSED(MPI_ERR_BUFFER, Allreduce, allreduce, out, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD);
    REFUSED(MPI_ERR_COUNT, Reduce_scatter, reduce_scatter, out, in, negative, MPI_INT, MPI_SUM, WORLD);
    REFUSED(MPI_ERR_ARG, Reduce_scatter, reduce_scatter, out, in, NULL, MPI_INT, MPI_SUM, WORLD);
    REFUSED(MPI_ERR_BUFFER, Scan, scan, out, NULL, 1, MPI_INT, MPI_SUM, WORLD);
    REFUSED(MPI_SUCCESS, Exscan, exscan, out, world_rank ? in : NULL, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_ERROR(MPI_Reduce_scatter_block_c(out, in, INT64_MAX, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Alltoall_c(out, 1, MPI_INT, in, INT64_MAX / 4, MPI_INT, WORLD), MPI_ERR_COUNT);
}

static void test_refused_call_may_be_repeated(void)
{
    int sum = 1;
    if (world_rank == 0)
        CHECK_ERROR(MPI_Reduce(&sum, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_EQUAL(MPI_Reduce(ones, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD), MPI_SUCCESS);
    CHECK_EQUAL(sum, world_rank == 0 ? world_size : 1);
}

/* A rank that failed passes on no data, so those behind it fail too, in their own way. */
static void check_failure(int error, int expected)
{
    CHECK(class_of(error) == expected || (world_rank > 1 && class_of(error) == MPI_ERR_OTHER));
}

static void test_disagreement(enum form form)
{
    bool is_root = world_rank == 0;
    in[1] = -1;
    int error = RUN_FORM(form, Bcast, bcast, is_root ? out : in, is_root ? 2 : 1, MPI_INT, 0, WORLD);
    check_failure(error, is_root ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    CHECK_EQUAL(in[1], -1);
    error = RUN_FORM(form, Bcast, bcast, in, is_root ? 1 : 2, MPI_INT, 0, WORLD);
    check_failure(error, is_root ? MPI_SUCCESS : MPI_ERR_NOT_SAME);
    CHECK(RUN_FORM(form, Allreduce, allreduce, out, in, world_rank == 1 ? 2 : 1, MPI_INT, MPI_SUM, WORLD));

    error = RUN_FORM(form, Gather, gather, out, is_root ? 1 : 2, MPI_INT, in, 1, MPI_INT, 0, WORLD);
    CHECK_ERROR(error, is_root ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    REFUSED(MPI_ERR_TRUNCATE, Scatter, scatter, out, 2, MPI_INT, in, 1, MPI_INT, 0, WORLD);
    /* Programs count on this, although the standard does not allow it. */
    REFUSED(MPI_SUCCESS, Scatterv, scatterv, out, ones, zeros, MPI_INT, in, 2, MPI_INT, 0, WORLD);
}

static void test_intercommunicator(enum form form)
{
    MPI_Comm group, inter;
    MPI_Comm_split(WORLD, world_rank < 1, 0, &group);
    MPI_Intercomm_create(group, 0, WORLD, world_rank < 1, 0, &inter);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_COMM, Scan, scan, out, in, 1, MPI_INT, MPI_SUM, inter);
    REFUSED(MPI_ERR_BUFFER, Allreduce, allreduce, MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, inter);
    REFUSED(MPI_ERR_BUFFER, Allgather, allgather, MPI_IN_PLACE, 1, MPI_INT, in, 1, MPI_INT, inter);
    REFUSED(MPI_ERR_BUFFER, Alltoall, alltoall, MPI_IN_PLACE, 1, MPI_INT, in, 1, MPI_INT, inter);
    if (world_rank > 1)
        REFUSED(MPI_SUCCESS, Reduce, reduce, NULL, NULL, 0, MPI_DATATYPE_NULL, MPI_OP_NULL, MPI_PROC_NULL,
                inter);
    else
        REFUSED(MPI_SUCCESS, Reduce, reduce, out, in, 1, MPI_INT, MPI_SUM, world_rank ? MPI_ROOT : 0, inter);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&group);
}

/* Rank 1 enters the barrier only after rank 0 has tried. */
static void test_request_is_freed_only_when_complete(void)
{
    MPI_Request request;
    if (world_rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Ibarrier(WORLD, &request);
    if (world_rank == 0) {
        CHECK_ERROR(MPI_Request_free(&request), MPI_ERR_REQUEST);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    }
    for (int is_done = false; !is_done;)
        CHECK_EQUAL(MPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Request_free(&request), MPI_SUCCESS);
}

int main(void)
{
    test_start();
    test_return_errors();
    CHECK(world_size <= RANK_LIMIT);
    for (enum form form = BLOCKING; form < FORMS; form++) {
        test_bad_movements(form);
        test_bad_reductions(form);
        test_disagreement(form);
        test_intercommunicator(form);
    }
    test_request_is_freed_only_when_complete();
    test_refused_call_may_be_repeated();
    return test_end();
}
