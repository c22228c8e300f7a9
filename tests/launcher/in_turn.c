/* in_turn NAME [ACTION]: one of several programs that a script runs. Prints its name and the size of its
 * world.
 *
 * With "die", the last rank is killed. "survive" prints the number of the living instead. "hang" deadlocks.
 * "session" uses no MPI_Init, and so does not wait for the other ranks as it ends.
 */
#include <mpi-ext.h>
#include <signal.h>

#include "check.h"

static int run_session(const char *name)
{
    MPI_Session session;
    MPI_Group group;
    int size;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Group_size(group, &size);
    printf("%s %d\n", name, size);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session);
}

int main(int argc, char **argv)
{
    const char *action = argc > 2 ? argv[2] : "";
    if (strcmp(action, "session") == 0)
        return run_session(argv[1]);
    test_start();
    MPI_Comm comm = MPI_COMM_WORLD;
    if (strcmp(action, "hang") == 0)
        MPI_Recv(NULL, 0, MPI_INT, (world_rank + 1) % world_size, 0, comm, MPI_STATUS_IGNORE);
    if (strcmp(action, "die") == 0 && world_rank == world_size - 1)
        raise(SIGKILL);
    if (strcmp(action, "die") == 0 || strcmp(action, "survive") == 0) {
        test_return_errors();
        CHECK_ERROR(MPIX_Comm_shrink(MPI_COMM_WORLD, &comm), MPI_SUCCESS);
    }
    int sum = argv[1][0];
    CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    CHECK_EQUAL(sum, argv[1][0] * size_of(comm));
    printf("%s %d\n", argv[1], size_of(comm));
    return MPI_Finalize();
}
