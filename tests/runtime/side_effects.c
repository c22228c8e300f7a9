/* The library leaves the process as it found it, and survives fork and system.
 *
 * run: 1 2
 */
#include <dirent.h>
#include <signal.h>
#include <sys/wait.h>

#include "check.h"

static int count_threads(void)
{
    DIR *folder = opendir("/proc/self/task");
    CHECK(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void read_handlers(void (*handlers[NSIG])(int))
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        handlers[number] = action.sa_handler;
    }
}

static void check_life_cycle(int is_initialized, int is_finalized)
{
    int flag;
    MPI_Initialized(&flag);
    CHECK_EQUAL(flag, is_initialized);
    MPI_Finalized(&flag);
    CHECK_EQUAL(flag, is_finalized);
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &flag);
    CHECK(strncmp(version, "Dunlin ", 7) == 0 && flag == (int)strlen(version));
}

static void fork_with_a_message_in_flight(void)
{
    enum { COUNT = 200 * 1000 };
    static int outgoing[COUNT];
    static int incoming[COUNT];
    MPI_Request request;
    outgoing[COUNT - 1] = 42;
    MPI_Isend(outgoing, COUNT, MPI_INT, (world_rank + 1) % world_size, 0, MPI_COMM_WORLD, &request);
    pid_t child = fork();
    if (child == 0) {
        outgoing[COUNT - 1] = 0;
        _exit(7);
    }
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
    CHECK_EQUAL(WEXITSTATUS(system("exit 3")), 3);
    MPI_Recv(incoming, COUNT, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(incoming[COUNT - 1], 42);
}

int main(void)
{
    void (*before[NSIG])(int) = {0};
    void (*after[NSIG])(int) = {0};
    int threads = count_threads();
    read_handlers(before);
    check_life_cycle(false, false);
    test_start_threads(MPI_THREAD_SERIALIZED);
    check_life_cycle(true, false);
    int level;
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_finalize(&session);
    MPI_Query_thread(&level);
    CHECK_EQUAL(level, MPI_THREAD_SERIALIZED);
    double start = MPI_Wtime();
    fork_with_a_message_in_flight();
    CHECK(MPI_Wtime() > start && MPI_Wtick() > 0);
    read_handlers(after);
    CHECK(memcmp(before, after, sizeof before) == 0);
    /* A fabric's library may have a thread, and so does the registration cache. */
    CHECK(count_threads() <= threads + 2 * test_names_fabric());
    int status = test_end();
    check_life_cycle(true, true);
    return status;
}
