/* Makes the mistake that its argument names, under the default error handler. */
#include "check.h"

int main(int count, char **arguments)
{
    CHECK_EQUAL(count, 2);
    const char *mistake = arguments[1];
    static char data[4096];
    if (strcmp(mistake, "early") == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    test_start();
    if (strcmp(mistake, "twice") == 0)
        MPI_Init(NULL, NULL);
    if (strcmp(mistake, "truncate") == 0 && world_rank == 0)
        MPI_Send(data, sizeof data, MPI_BYTE, 1, 7, MPI_COMM_WORLD);
    if (strcmp(mistake, "truncate") == 0 && world_rank == 1)
        MPI_Recv(data, 1024, MPI_BYTE, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int status = test_end();
    if (strcmp(mistake, "late") == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    return status;
}
