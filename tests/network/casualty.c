/* Takes a state and a rank. That rank dies while the others are in that state, with errors that return. No
 * survivor ever ends, so only the end of the whole job ends them. In the state "leaving", the rank closes its
 * session and exits instead, and the others go on for a while and end well. */
#include <signal.h>

#include "check.h"

static void outlast_leaver(int leaver)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm self;
    int rank;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Group_rank(group, &rank);
    MPI_Group_free(&group);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "self", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &self);
    for (double end = MPI_Wtime() + 4; rank != leaver && MPI_Wtime() < end; usleep(1000))
        MPI_Iprobe(0, 0, self, &(int){0}, MPI_STATUS_IGNORE);
    MPI_Comm_free(&self);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

int main(int count, char **arguments)
{
    CHECK_EQUAL(count, 3);
    const char *state = arguments[1];
    int victim = (int)strtol(arguments[2], NULL, 10);
    if (strcmp(state, "leaving") == 0) {
        outlast_leaver(victim);
        return 0;
    }
    test_start();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (strcmp(state, "connected") == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == victim && strcmp(state, "forking") == 0 && fork() == 0) {
        /* The child keeps all that MPI opened. Slurm would wait for the streams. */
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        pause();
    }
    if (world_rank == victim)
        raise(SIGKILL);
    while (strcmp(state, "testing") == 0) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
        usleep(1000);
    }
    if (strcmp(state, "finalizing") == 0)
        MPI_Finalize();
    else
        MPI_Recv(NULL, 0, MPI_BYTE, world_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    pause();
}
