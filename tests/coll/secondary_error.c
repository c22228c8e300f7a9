/* A broadcast fails on rank 2, and therefore on rank 3 below it. Rank 2 aborts only after rank 3 has printed
 * its fatal error into the FIFO that the argument names. */
#include <fcntl.h>
#include <unistd.h>

#include "check.h"

int main(int argc, char **argv)
{
    int rank;
    int data[2] = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int fifo = open(argv[1], O_RDWR);
    CHECK(fifo >= 0 && (rank != 3 || dup2(fifo, STDERR_FILENO) == STDERR_FILENO));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, rank == 2 ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
    if (MPI_Bcast(data, rank == 2 ? 1 : 2, MPI_INT, 0, MPI_COMM_WORLD) == MPI_ERR_TRUNCATE) {
        char line[1024] = "";
        CHECK(read(fifo, line, sizeof line - 1) > 0);
        usleep(300 * 1000); /* as on a slower host */
        fputs(line, stdout);
        MPI_Abort(MPI_COMM_WORLD, 42);
    }
    pause();
}
