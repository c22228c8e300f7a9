/* The library stops and starts again, and reaches ranks that it had not met before. It stops for the
 * last time in an exit handler that is older than any of its own.
 *
 * run: 3 DUNLIN_TRANSPORTS=tcp
 */
#include "check.h"

static void end(void)
{
    test_end();
}

int main(void)
{
    CHECK_EQUAL(atexit(end), 0);
    for (int round = 0; round < 3; round++) {
        MPI_Session session;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        if (round > 0) {
            MPI_Group group;
            MPI_Comm comm;
            int sum = 0;
            MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
            MPI_Comm_create_from_group(group, "reopen", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
            MPI_Comm_size(comm, &world_size);
            MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, comm);
            CHECK_EQUAL(sum, round * world_size);
            MPI_Comm_free(&comm);
            MPI_Group_free(&group);
        }
        MPI_Session_finalize(&session);
    }
    test_start();
    return 0;
}
