/* A program's own MPI_ functions replace the library's, reach it through PMPI_, and see no call but its own.
 *
 * run: 1 3
 */
#include "check.h"

static int sends;
static int barriers;

__attribute__((visibility("default"))) int MPI_Send(const void *buf, int count, MPI_Datatype datatype,
                                                    int dest, int tag, MPI_Comm comm)
{
    sends++;
    return PMPI_Send(buf, count, datatype, dest, tag, comm);
}

__attribute__((visibility("default"))) int MPI_Barrier(MPI_Comm comm)
{
    barriers++;
    return PMPI_Barrier(comm);
}

int main(void)
{
    test_start();
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    int received = -1;
    MPI_Request request;
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &request);
    MPI_Send(&world_rank, 1, MPI_INT, (world_rank + 1) % world_size, 0, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(received, (world_rank + world_size - 1) % world_size);
    MPI_Bcast(&received, 1, MPI_INT, 0, comm);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    int status = test_end();
    CHECK_EQUAL(sends, 1);
    CHECK_EQUAL(barriers, 1);
    return status;
}
