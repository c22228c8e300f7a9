/* Rank 1 dies while rank 0 waits, as it closes its last session, for it to acknowledge a last message. In any
 * other order of events the program passes too. */
#include <signal.h>

#include "check.h"

int main(void)
{
    MPI_Session session;
    test_start();
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Barrier(MPI_COMM_WORLD);
    test_end();
    usleep(world_rank == 0 ? 50000 : 200000);
    return world_rank == 0 ? MPI_Session_finalize(&session) : raise(SIGKILL);
}
