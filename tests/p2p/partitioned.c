/* Partitioned transfers whose two ends cut the data differently.
 *
 * run: 1 3
 */
#include "pattern.h"

/* The receiver's elements are three spaced bytes, so that batches end inside them. */
static void transfer(int send_partitions, int receive_partitions, int stride, int scale)
{
    int bytes = send_partitions * receive_partitions * 3 * scale;
    unsigned char *outgoing = test_allocate(bytes);
    unsigned char *incoming = test_allocate((size_t)bytes * stride);
    MPI_Datatype spaced = spaced_bytes(stride);
    MPI_Datatype element;
    MPI_Type_contiguous(3 * send_partitions, spaced, &element);
    MPI_Type_commit(&element);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Psend_init(outgoing, send_partitions, bytes / send_partitions, MPI_BYTE, next_rank(), 4, WORLD,
                   MPI_INFO_NULL, &requests[1]);
    MPI_Precv_init(incoming, receive_partitions, scale, element, previous_rank(), 4, WORLD, MPI_INFO_NULL,
                   &requests[0]);
    for (int round = 0; round < 3; round++) {
        pattern_fill(outgoing, bytes, 1, round);
        MPI_Startall(2, requests);
        MPI_Pready_list(1, (int[]){send_partitions - 1}, requests[1]);
        if (send_partitions > 1)
            MPI_Pready_range(0, send_partitions - 2, requests[1]);
        for (int flag = false; !flag;)
            MPI_Parrived(requests[0], 0, &flag);
        CHECK(pattern_holds(incoming, bytes / receive_partitions, stride, round));
        MPI_Waitall(2, requests, statuses);
        CHECK(pattern_holds(incoming, bytes, stride, round));
        CHECK(bytes_in(statuses) == bytes && statuses[0].MPI_SOURCE == previous_rank() &&
              statuses[0].MPI_TAG == 4);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Type_free(&element);
    MPI_Type_free(&spaced);
    free(outgoing);
    free(incoming);
}

/* A partition arrives before the next is ready, and an ordinary receive with the same tag takes none. */
static void test_early_arrival_and_misuse(void)
{
    int values[2] = {0};
    int flag = false;
    MPI_Request requests[2];
    MPI_Precv_init(values, 2, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[0]);
    int outgoing[2] = {5, 6};
    MPI_Psend_init(outgoing, 2, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[1]);
    CHECK_ERROR(MPI_Pready(0, requests[1]), MPI_ERR_REQUEST);
    MPI_Startall(2, requests);
    MPI_Pready(1, requests[1]);
    while (!flag)
        MPI_Parrived(requests[0], 1, &flag);
    MPI_Parrived(requests[0], 0, &flag);
    CHECK(!flag && values[0] == 0 && values[1] == 6);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    CHECK_ERROR(MPI_Pready(1, requests[1]), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Pready(2, requests[1]), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Pready(0, requests[0]), MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Request_free(&requests[0]), MPI_ERR_REQUEST);
    MPI_Pready(0, requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(values[0], 5);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* The send completes all the same. */
static void test_ends_of_different_sizes(int receive_count, int expected)
{
    int values[3] = {0};
    MPI_Request requests[2];
    MPI_Precv_init(values, 1, receive_count, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init((int[]){5, 6}, 2, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 1, requests[1]);
    CHECK_ERROR(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), expected);
    CHECK_ERROR(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void test_no_partitions(void)
{
    int value = 0;
    MPI_Request request;
    CHECK_ERROR(MPI_Psend_init(&value, 0, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &request),
                MPI_ERR_ARG);
    CHECK_ERROR(MPI_Precv_init(&value, 0, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &request),
                MPI_ERR_ARG);
}

int main(void)
{
    test_start();
    test_return_errors();
    for (int stride = 1; stride <= 2; stride++) {
        transfer(1, 1, stride, 1);
        transfer(4, 3, stride, 0);
        transfer(2, 4, stride, 20000);
        transfer(37, 5, stride, 7);
    }
    test_early_arrival_and_misuse();
    test_ends_of_different_sizes(1, MPI_ERR_TRUNCATE);
    test_ends_of_different_sizes(3, MPI_ERR_COUNT);
    test_no_partitions();
    return test_end();
}
