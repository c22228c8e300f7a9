/* checkpointer SIGNAL MANNER FILE: waits for the signal, then for the file to exist, and saves with the other
 * ranks that handle the signal.
 *
 * The manners of handling it are "catch", "once" (the handler then ignores it), "sigwait", and "stuck", which
 * waits for a message from the last rank instead. The others are "default" and "ignore".
 */
#include <signal.h>

#include "check.h"

static volatile sig_atomic_t deliveries;
static bool ignores_later_ones;

static void note_signal(int number)
{
    deliveries++;
    if (ignores_later_ones)
        signal(number, SIG_IGN);
}

static void await_signal(int number, const char *manner)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    if (strcmp(manner, "sigwait") == 0)
        deliveries = sigwait(&set, &number) == 0;
    else if (strcmp(manner, "stuck") == 0)
        MPI_Recv(NULL, 0, MPI_INT, world_size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    while (!deliveries)
        usleep(1000);
}

/* Before MPI_Init, so that the library's threads inherit the mask. False for a rank that does not handle it.
 */
static bool prepare(int number, const char *manner)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    ignores_later_ones = strcmp(manner, "once") == 0;
    if (strcmp(manner, "default") == 0 || strcmp(manner, "ignore") == 0) {
        signal(number, strcmp(manner, "ignore") == 0 ? SIG_IGN : SIG_DFL);
        return false;
    }
    if (strcmp(manner, "sigwait") == 0)
        return sigprocmask(SIG_BLOCK, &set, NULL) == 0;
    return signal(number, note_signal) != SIG_ERR;
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    int number = atoi(argv[1]);
    bool handles = prepare(number, argv[2]);
    test_start();
    setlinebuf(stdout);
    MPI_Comm savers;
    MPI_Comm_split(MPI_COMM_WORLD, handles, 0, &savers);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("%s %d ready\n", argv[2], getpid());
    await_signal(number, argv[2]);
    puts("signalled");
    while (access(argv[3], F_OK) != 0)
        usleep(1000);
    int total = deliveries;
    int size;
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, savers);
    MPI_Comm_size(savers, &size);
    printf("saved after %d signals to %d ranks\n", total, size);
    return size == world_size ? MPI_Finalize() : 0;
}
