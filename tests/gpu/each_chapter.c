/* A few calls of each chapter on device memory. Other tests build it for other ABIs, and run it under --check
 * and --profile, for which an argument names a mistake to make.
 *
 * run: 2
 */
#include "buffers.h"

enum { COUNT = 300000, DIGEST_COPIES = 4 };

static int other;
static int *in;
static int *out;
static int *expected;

static void check_and_clear(int count)
{
    CHECK_DEVICE_EQUAL(in, expected, count * sizeof(int));
    device_fill(in, 0, count * sizeof(int));
}

static void exchange(int count)
{
    MPI_Request requests[2];
    int64_t before = copies_and_kernels();
    MPI_Sendrecv(out, count, MPI_INT, other, 0, in, count, MPI_INT, other, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_AT_MOST(copies_and_kernels() - before, cost_of_exchange(count * sizeof(int)) + DIGEST_COPIES);
    check_and_clear(count);
    MPI_Send_init(out, count, MPI_INT, other, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Recv_init(in, count * (int)sizeof(int), MPI_BYTE, other, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    check_and_clear(count);
}

/* The contiguous datatype does not start at its buffer's address. */
static void exchange_derived(void)
{
    MPI_Datatype shifted;
    MPI_Datatype strided = type_of(STRIDED, 2);
    MPI_Type_create_indexed_block(1, 2, (int[]){3}, MPI_INT, &shifted);
    MPI_Type_commit(&shifted);
    MPI_Sendrecv(out, 1, strided, other, 0, in, 1, shifted, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_DEVICE_EQUAL(in, ((int[]){0, 0, 0, expected[1], expected[3], 0}), 6 * sizeof(int));
    MPI_Type_free(&shifted);
    MPI_Type_free(&strided);
}

static void use_other_chapters(void)
{
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_DEVICE_EQUAL(in, &(int){value_of(0, 0) + value_of(1, 0)}, sizeof(int));
    MPI_Win win;
    MPI_Win_create(out, COUNT * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Get(in + 1, COUNT - 1, MPI_INT, other, 1, COUNT - 1, MPI_INT, win);
    MPI_Fetch_and_op(NULL, in, MPI_INT, other, 0, MPI_NO_OP, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    check_and_clear(COUNT);
    MPI_Pack(expected, 9, MPI_INT, in, 9 * sizeof(int), &(int){0}, MPI_COMM_WORLD);
    check_and_clear(9);
    MPI_File file;
    char name[64];
    snprintf(name, sizeof name, "/tmp/dunlin-gpu-%d", getpid());
    int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQUAL(MPI_File_open(MPI_COMM_SELF, name, mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    CHECK_EQUAL(MPI_File_write_at(file, 0, expected, 9, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(MPI_File_read_at(file, 0, in, 9, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_File_close(&file);
    check_and_clear(9);
}

static void make_mistakes(void)
{
    MPI_Request request;
    if (world_rank == 0) {
        MPI_Send(out, 4, MPI_INT, 1, 0, MPI_COMM_WORLD);
        MPI_Ssend_init(out, 4, MPI_UNSIGNED, 1, 1, MPI_COMM_WORLD, &request);
        MPI_Start(&request);
        device_fill(out + 3, 1, 1);
    } else {
        MPI_Recv(in, 4, MPI_FLOAT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv_init(in, 2, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD, &request);
        MPI_Start(&request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

int main(int count, char **arguments)
{
    test_start();
    device_start(world_rank);
    other = 1 - world_rank;
    in = device_values_of(FROM_DEVICE, -1, COUNT);
    out = device_values_of(FROM_DEVICE, world_rank, COUNT);
    expected = values_of(other, COUNT);
    if (count == 1) {
        exchange(COUNT);
        exchange(1);
        exchange_derived();
        use_other_chapters();
    } else if (strcmp(arguments[1], "deadlock") == 0) {
        if (world_rank == 0)
            MPI_Send(out, COUNT, MPI_INT, other, 1, MPI_COMM_WORLD);
        MPI_Recv(in, COUNT, MPI_INT, other, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        make_mistakes();
    }
    return test_end();
}
