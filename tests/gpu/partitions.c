/* Partitioned transfers between all kinds of memory, in step with the default stream.
 *
 * run: 2 5
 * run: 2 5 DUNLIN_TRANSPORTS=tcp
 */
#include "buffers.h"

enum { PARTITIONS = 4 };

static int next;
static int previous;

static void check_received(const int *buffer, enum layout layout, int count, int seed)
{
    int *expected = values_of(-1, SPREAD * count);
    for (int number = 0; number < count; number++)
        expected[place_of(layout, number)] = value_of(seed, number);
    CHECK_DEVICE_EQUAL(buffer, expected, sizeof(int) * SPREAD * count);
    free(expected);
}

/* The receiver has one partition of one item, which the sender's partitions end inside. */
static void test_transfer(enum allocator from, enum allocator to, enum layout layout, int length)
{
    int count = PARTITIONS * length;
    size_t bytes = length * sizeof(int);
    MPI_Datatype datatype = type_of(layout, count);
    int *sent = device_values_of(from, -2, count);
    int *received = device_values_of(to, -3, SPREAD * count);
    int *blank = device_values_of(FROM_DEVICE, -1, SPREAD * count);
    MPI_Request requests[2];
    struct late_copy copy;
    MPI_Psend_init(sent, PARTITIONS, length, MPI_INT, next, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(received, 1, 1, datatype, previous, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    for (int turn = 0; turn < 2; turn++) {
        int *source = device_values_of(FROM_DEVICE, world_rank + turn, count);
        late_copy_begin(&copy, received, blank, sizeof(int) * SPREAD * count);
        MPI_Startall(2, requests);
        late_copy_end(&copy);
        for (int partition = PARTITIONS - 1; partition >= 0; partition--) {
            int first = partition * length;
            late_copy_begin(&copy, sent + first, source + first, bytes);
            if (partition % 2)
                MPI_Pready(partition, requests[0]);
            else
                MPI_Pready_list(1, &partition, requests[0]);
            late_copy_end(&copy);
        }
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        check_received(received, layout, count, previous + turn);
        device_free(FROM_DEVICE, source);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Type_free(&datatype);
    device_free(from, sent);
    device_free(to, received);
    device_free(FROM_DEVICE, blank);
}

static void test_failure(enum layout layout)
{
    int sent[PARTITIONS] = {0};
    int *received = device_values_of(FROM_DEVICE, 0, SPREAD * PARTITIONS);
    MPI_Datatype datatype = type_of(layout, PARTITIONS);
    MPI_Request requests[2];
    MPI_Psend_init(sent, PARTITIONS, 1, MPI_INT, next, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(received, 1, 1, datatype, previous, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    fail_copies_and_kernels(1);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, PARTITIONS - 1, requests[0]);
    CHECK_EQUAL(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK(names_the_failure(MPI_Wait(&requests[1], MPI_STATUS_IGNORE)));
    fail_copies_and_kernels(0);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Type_free(&datatype);
    device_free(FROM_DEVICE, received);
}

int main(void)
{
    test_start();
    device_start(world_rank);
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    test_transfer(FROM_DEVICE, FROM_DEVICE, CONTIGUOUS, 40000);
    test_transfer(FROM_POOL, FROM_DEVICE, STRIDED, world_size > 2 ? 1000 : 40000);
    test_transfer(FROM_PINNED, FROM_MANAGED, UNEVEN, 10);
    test_transfer(FROM_VMM, FROM_PINNED, CONTIGUOUS, 10);
    test_return_errors();
    if (has_stand_in()) {
        test_failure(CONTIGUOUS);
        test_failure(STRIDED);
    }
    return test_end();
}
