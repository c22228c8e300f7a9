/* Rank 1 dies, and rank 0 then sends to it. */
#include <sched.h>
#include <signal.h>

#include "check.h"

int main(void)
{
    test_start();
    pid_t victim = getpid();
    MPI_Bcast(&victim, sizeof victim, MPI_BYTE, 1, MPI_COMM_WORLD);
    if (world_rank == 1) {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        raise(SIGKILL);
    }
    MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    while (kill(victim, 0) == 0)
        sched_yield();
    MPI_Ssend(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    return test_end();
}
