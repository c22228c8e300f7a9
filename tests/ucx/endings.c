/* endings SCENARIO FOLDER: one of two ranks ends at a bad moment for the other. They see each other's
 * progress outside MPI by locks on files in the folder. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/file.h>

#include "check.h"

/* There are more questions than one poll of UCX takes, and fewer than its queue in shared memory holds. */
enum { LONG = 1 << 20, EAGER = 30000, QUESTIONS = 30 };

static const char *folder;
static MPI_Session session;
static MPI_Comm comm;

static void join(void)
{
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "endings", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    world_rank = rank_in(comm);
}

/* The lock lasts until the descriptor is closed or the process has ended. -1 if LOCK_NB finds it taken. */
static int lock(const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_CREAT | O_RDWR, 0600);
    CHECK(file >= 0);
    if (flock(file, LOCK_EX | flags) == 0)
        return file;
    close(file);
    return -1;
}

static void pass(int sender, int length)
{
    static char bytes[LONG];
    if (world_rank == sender)
        MPI_Send(bytes, length, MPI_BYTE, !sender, 0, comm);
    else
        MPI_Recv(bytes, length, MPI_BYTE, sender, 0, comm, MPI_STATUS_IGNORE);
}

/* Rank 0 finalizes first, and lives on until rank 1 has finalized too. */
static void linger(void)
{
    int in_mpi = lock(world_rank == 0 ? "first" : "second", 0);
    pass(0, LONG);
    pass(1, LONG);
    while (world_rank == 1 && lock("first", LOCK_NB) < 0)
        MPI_Iprobe(0, 0, comm, &(int){0}, MPI_STATUS_IGNORE);
    MPI_Session_finalize(&session);
    close(in_mpi);
    if (world_rank == 0)
        lock("second", 0);
}

/* Rank 0 learns that rank 1 has exited while the answers to its sends are still waiting in UCX. */
static void answer_and_exit(void)
{
    MPI_Request requests[QUESTIONS];
    if (world_rank == 1)
        lock("alive", 0);
    pass(1, 0);
    for (int index = 0; index < QUESTIONS && world_rank == 0; index++)
        MPI_Issend(NULL, 0, MPI_BYTE, 1, 1, comm, &requests[index]);
    pass(0, 0);
    for (int index = 0; index < QUESTIONS && world_rank == 1; index++)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 1, comm, MPI_STATUS_IGNORE);
    if (world_rank == 0) {
        MPI_Status status;
        int flag = false;
        lock("alive", 0);
        MPI_Cancel(&requests[QUESTIONS - 1]);
        while (!flag)
            MPI_Test(&requests[QUESTIONS - 1], &flag, &status);
        MPI_Test_cancelled(&status, &flag);
        CHECK(!flag);
        MPI_Waitall(QUESTIONS, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Session_finalize(&session);
}

/* Only short messages have passed when rank 0, which has not heard of rank 1's exit, sends it a longer one.
 */
static void send_too_late(void)
{
    static char bytes[EAGER];
    MPI_Request request;
    if (world_rank == 1)
        lock("alive", 0);
    pass(1, 0);
    pass(0, 0);
    if (world_rank == 0) {
        lock("alive", 0);
        MPI_Isend(bytes, EAGER, MPI_BYTE, 1, 1, comm, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Session_finalize(&session);
}

/* Rank 1's sends are complete long before they have crossed a slow link. Were it to exit then, what rank 0
 * sends meanwhile would have its kernel reset the connection. */
static void send_and_exit(void)
{
    MPI_Request requests[QUESTIONS];
    for (int index = 0; index < QUESTIONS; index++) {
        pass(1, EAGER);
        if (world_rank == 0)
            MPI_Issend(NULL, 0, MPI_BYTE, 1, 1, comm, &requests[index]);
    }
    for (int index = 0; index < QUESTIONS && world_rank == 0; index++) {
        MPI_Cancel(&requests[index]);
        MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
    }
    MPI_Session_finalize(&session);
}

/* Rank 1 has finalized, and exits as rank 0 begins to. */
static void finalize_too_late(void)
{
    enum { NAP_MICROSECONDS = 10000 };
    int in_mpi = lock(world_rank == 1 ? "first" : "second", 0);
    pass(1, 0);
    pass(0, 0);
    if (world_rank == 1) {
        MPI_Session_finalize(&session);
        close(in_mpi);
        lock("second", 0);
        usleep(NAP_MICROSECONDS);
        return;
    }
    while (lock("first", LOCK_NB) < 0)
        MPI_Iprobe(1, 0, comm, &(int){0}, MPI_STATUS_IGNORE);
    close(in_mpi);
    MPI_Session_finalize(&session);
}

/* That rank 1 has finalized once does not excuse its death. */
static void return_and_die(void)
{
    pass(0, 0);
    pass(1, 0);
    MPI_Session_finalize(&session);
    join();
    pass(1, 0);
    pass(0, 0);
    if (world_rank == 1)
        raise(SIGKILL);
    pass(1, 0);
}

/* Rank 1 frees a receive that has matched a long message, and finalizes at once. */
static void free_receive(void)
{
    static char bytes[LONG];
    MPI_Request request;
    pass(0, 0);
    pass(1, 0);
    if (world_rank == 0) {
        MPI_Send(memset(bytes, 1, LONG), LONG, MPI_BYTE, 1, 0, comm);
    } else {
        MPI_Probe(0, 0, comm, MPI_STATUS_IGNORE);
        MPI_Irecv(bytes, LONG, MPI_BYTE, 0, 0, comm, &request);
        MPI_Request_free(&request);
    }
    MPI_Session_finalize(&session);
    CHECK(!memchr(bytes, 0, LONG));
}

int main(int count, char **arguments)
{
    CHECK_EQUAL(count, 3);
    folder = arguments[2];
    join();
    if (strcmp(arguments[1], "linger") == 0)
        linger();
    else if (strcmp(arguments[1], "answer-and-exit") == 0)
        answer_and_exit();
    else if (strcmp(arguments[1], "send-and-exit") == 0)
        send_and_exit();
    else if (strcmp(arguments[1], "send-too-late") == 0)
        send_too_late();
    else if (strcmp(arguments[1], "finalize-too-late") == 0)
        finalize_too_late();
    else if (strcmp(arguments[1], "free-receive") == 0)
        free_receive();
    else
        return_and_die();
    printf("passed on rank %d of 2\n", world_rank);
    return 0;
}
