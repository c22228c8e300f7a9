/* Programs whose time goes to known places, for test_profile.py. The argument names one. */
#include "check.h"

enum { ROUNDS = 5, WORK_MICROSECONDS = 40000 };

/* The last rank is late, and rank 0 waits for it in several ways. */
static void straggle(MPI_Comm comm)
{
    int value = 0;
    int index;
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    for (int round = 0; world_rank == world_size - 1 && round < ROUNDS; round++) {
        usleep(WORK_MICROSECONDS);
        MPI_Send(&value, 1, MPI_INT, 0, 0, comm);
    }
    if (world_rank == 0) {
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        MPI_Irecv(&value, 1, MPI_INT, world_size - 1, 0, comm, &requests[1]);
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        MPI_Recv_init(&value, 1, MPI_INT, world_size - 1, 0, comm, &requests[0]);
        MPI_Start(&requests[0]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Request_free(&requests[0]);
        MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        MPI_Recv(&value, 1, MPI_INT, world_size - 1, 0, comm, MPI_STATUS_IGNORE);
        MPI_Recv(&value, 1, MPI_INT, world_size - 1, 0, comm, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(comm);
}

static void poll_often(MPI_Comm comm)
{
    int flag;
    for (int poll = 0; poll < 2000; poll++)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, comm, &flag, MPI_STATUS_IGNORE);
    for (int round = 0; round < 3000; round++)
        MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm);
}

/* Rank 0 waits until it is killed. */
static void fail_late(MPI_Comm comm)
{
    MPI_Barrier(comm);
    if (world_rank == 0)
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
    usleep(20 * WORK_MICROSECONDS);
    MPI_Abort(comm, 7);
}

int main(int argc, char **argv)
{
    MPI_Comm comm;
    test_start();
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, argc > 2 ? argv[2] : "solver");
    if (strcmp(argv[1], "straggle") == 0)
        straggle(comm);
    else if (strcmp(argv[1], "poll") == 0)
        poll_often(comm);
    else
        fail_late(comm);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
