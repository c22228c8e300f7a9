/* Spawns four children, which print their ranks and hosts. With an argument, the parent then waits for the
 * end of its input. */
#include "check.h"

int main(int argc, char **argv)
{
    MPI_Comm others;
    test_start();
    MPI_Comm_get_parent(&others);
    if (others == MPI_COMM_NULL) {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 4, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others,
                       MPI_ERRCODES_IGNORE);
        if (argc > 1)
            getchar();
    } else {
        char host[MPI_MAX_PROCESSOR_NAME];
        MPI_Get_processor_name(host, &(int){0});
        printf("%d %s\n", world_rank, host);
        fflush(stdout);
    }
    MPI_Barrier(others);
    MPI_Comm_disconnect(&others);
    return MPI_Finalize();
}
