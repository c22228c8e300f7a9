/* Rank 0 cancels sends to ranks that close their last session and exit, without having received them.
 *
 * run: 2 4
 * run: 2 4 DUNLIN_WAKEUPS=strict
 */
#include "check.h"

enum { LONG = 1 << 20, EAGER = 60000, SENDS = 2000 };

static char bytes[LONG];

/* Synchronous sends cannot have completed. The others may have, if the transport had room for them. */
static void start_send(MPI_Comm comm, int rank, int index, MPI_Request *request)
{
    if (rank == 2 && index > 0)
        MPI_Isend(bytes, EAGER, MPI_BYTE, rank, 1, comm, request);
    else
        MPI_Issend(bytes, index % 2 ? 1 : LONG, MPI_BYTE, rank, 1, comm, request);
}

static bool cancel_and_finish(MPI_Request *request, bool polls)
{
    MPI_Status status;
    int flag = false;
    MPI_Cancel(request);
    while (polls && !flag)
        MPI_Test(request, &flag, &status);
    if (!polls)
        MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &flag);
    return flag;
}

/* There are more sends than a ring holds. */
static void cancel_sends_to(MPI_Comm comm, int rank)
{
    static MPI_Request requests[SENDS];
    MPI_Request received;
    MPI_Issend(bytes, 1, MPI_BYTE, rank, 0, comm, &received);
    MPI_Recv(NULL, 0, MPI_BYTE, rank, 0, comm, MPI_STATUS_IGNORE);
    CHECK(!cancel_and_finish(&received, false));
    for (int index = 0; index < SENDS; index++)
        start_send(comm, rank, index, &requests[index]);
    for (int index = 0; index < SENDS; index++)
        CHECK(cancel_and_finish(&requests[index], rank == 3) || (rank == 2 && index > 0));
}

int main(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "departed", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    world_rank = rank_in(comm);
    world_size = size_of(comm);
    for (int rank = 1; rank < world_size && world_rank == 0; rank++)
        cancel_sends_to(comm, rank);
    if (world_rank > 0) {
        MPI_Recv(bytes, 1, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, comm);
    }
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    printf("passed on rank %d of %d\n", world_rank, world_size);
    return 0;
}
