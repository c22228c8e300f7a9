/* A receive that polls the fabric itself takes only the next packet of its sender. Here one poll brings a
 * message that cannot be taken that way, and then a short one that the receive would also match. */
#include "check.h"

enum { FIRST = 1, SECOND = 2, IN_PIECES = 20000, NAP_MICROSECONDS = 30000 };

static char bytes[IN_PIECES];

static void send_both(bool is_synchronous)
{
    MPI_Request request;
    if (is_synchronous)
        MPI_Issend(bytes, 1, MPI_BYTE, 0, FIRST, MPI_COMM_WORLD, &request);
    else
        MPI_Isend(bytes, IN_PIECES, MPI_BYTE, 0, FIRST, MPI_COMM_WORLD, &request);
    MPI_Send(bytes, 1, MPI_BYTE, 0, SECOND, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void receive_both(bool is_synchronous)
{
    MPI_Status status;
    usleep(NAP_MICROSECONDS);
    int error = MPI_Recv(bytes, 1, MPI_BYTE, 1, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    CHECK_EQUAL(status.MPI_TAG, FIRST);
    CHECK_ERROR(error, is_synchronous ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    MPI_Recv(bytes, 1, MPI_BYTE, 1, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    CHECK_EQUAL(status.MPI_TAG, SECOND);
}

int main(void)
{
    test_start();
    test_return_errors();
    for (int round = 0; round < 4; round++) {
        if (world_rank == 0) {
            MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            receive_both(round % 2);
        } else {
            MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            send_both(round % 2);
        }
    }
    return test_end();
}
