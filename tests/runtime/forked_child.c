/* A child of fork cannot harm the job, whatever it calls as it exits, and however long it stays.
 *
 * run: 1 3
 * run: 2 DUNLIN_TRANSPORTS=tcp DUNLIN_SPIN_TIME=100000
 * run: 2 DUNLIN_PROGRESS_THREAD=on
 * not with device buffers: a child of fork cannot use the device
 */
#include <sys/socket.h>
#include <sys/wait.h>

#include "check.h"

enum { COUNT = 100 * 1000 };

static MPI_Comm copy;
static MPI_Win window;
static int *exposed;
static int *allocated;

static bool is_child;

/* LeakSanitizer cannot stop the threads that a child has lost, and would say so. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void)
{
    return is_child;
}

static void clean_up(void)
{
    int is_finalized;
    MPI_Finalized(&is_finalized);
    if (is_finalized)
        return;
    MPI_Barrier(copy);
    MPI_Win_free(&window);
    MPI_Free_mem(allocated);
    MPI_Comm_free(&copy);
    MPI_Finalize();
    MPI_Finalized(&is_finalized);
    CHECK(is_finalized);
}

static void exit_through_handlers(void)
{
    is_child = true;
    CHECK(atexit(clean_up) == 0);
    exit(7);
}

static void ask_and_communicate(void)
{
    CHECK_EQUAL(rank_in(copy), world_rank);
    MPI_Datatype pair;
    CHECK_ERROR(MPI_Type_contiguous(2, MPI_INT, &pair), MPI_SUCCESS);
    test_return_errors();
    if (world_size > 1) {
        CHECK_ERROR(MPI_Send(&world_rank, 1, MPI_INT, (world_rank + 1) % world_size, 0, copy), MPI_ERR_OTHER);
        CHECK_ERROR(MPI_Bcast(&world_rank, 1, MPI_INT, 0, copy), MPI_ERR_OTHER);
    }
    _exit(7);
}

static void abort_quietly(void)
{
    CHECK(freopen("/dev/null", "w", stderr));
    MPI_Abort(MPI_COMM_WORLD, 7);
}

static void run_child(void (*body)(void))
{
    pid_t child = fork();
    if (child == 0)
        body();
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    CHECK_EQUAL(WEXITSTATUS(status), 7);
}

/* The children run while a long message is on its way. */
static void exchange_around(void (*body)(void))
{
    static int outgoing[COUNT];
    static int incoming[COUNT];
    int previous = (world_rank + world_size - 1) % world_size;
    MPI_Request request;
    outgoing[0] = outgoing[COUNT - 1] = world_rank + 100;
    MPI_Isend(outgoing, COUNT, MPI_INT, (world_rank + 1) % world_size, 0, copy, &request);
    run_child(body);
    MPI_Recv(incoming, COUNT, MPI_INT, previous, 0, copy, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(incoming[0] == previous + 100 && incoming[COUNT - 1] == previous + 100);
    CHECK(exposed[COUNT - 1] == 41 && allocated[COUNT - 1] == 42);
    MPI_Barrier(copy);
}

/* Those that listen or are connected. That to mpiexec is there from the start, and would hide another. */
static int count_sockets(void)
{
    enum { TO_MPIEXEC = 219, LIMIT = 1024 };
    int count = 0;
    for (int descriptor = 0; descriptor < LIMIT; descriptor++) {
        int listens = 0;
        struct sockaddr_storage peer;
        getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        bool is_connected = getpeername(descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0;
        count += descriptor != TO_MPIEXEC && (listens || is_connected);
    }
    return count;
}

static int sockets_before_init;

/* A fabric's library keeps its own. */
static void hold_no_socket(void)
{
    if (!test_names_fabric())
        CHECK(count_sockets() <= sockets_before_init);
    _exit(7);
}

int main(void)
{
    sockets_before_init = count_sockets();
    test_start();
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Win_allocate(COUNT * sizeof(int), sizeof(int), MPI_INFO_NULL, copy, &exposed, &window);
    MPI_Alloc_mem(COUNT * sizeof(int), MPI_INFO_NULL, &allocated);
    exposed[COUNT - 1] = 41;
    allocated[COUNT - 1] = 42;
    exchange_around(exit_through_handlers);
    exchange_around(ask_and_communicate);
    exchange_around(abort_quietly);
    exchange_around(hold_no_socket);
    /* A socket with this much traffic in a row is read without epoll. */
    for (int round = 0; round < 200; round++)
        MPI_Barrier(copy);
    run_child(hold_no_socket);
    if (fork() == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        sleep(100); /* it lingers until mpiexec ends it */
        _exit(0);
    }
    MPI_Win_free(&window);
    MPI_Free_mem(allocated);
    MPI_Comm_free(&copy);
    return test_end();
}
