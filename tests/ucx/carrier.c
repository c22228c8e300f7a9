/* Two ranks stream messages of many lengths to each other, from their first contact on, and check their order
 * and their bytes. With the argument "ucx" they go on until both have moved to UCX, and some more. With
 * "tcp", neither may have by the end. A second argument makes rank 1 stop itself in between, for that many
 * seconds. */
#include <signal.h>

#include "../p2p/pattern.h"

enum { LONGEST = 300 * KIB, BATCH = 8, ROUNDS = 10 };

static MPI_T_pvar_session session;
static MPI_T_pvar_handle connections;

static void start_counting(void)
{
    int number;
    CHECK_EQUAL(MPI_T_init_thread(MPI_THREAD_SINGLE, &number), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_pvar_get_index("fabric_connections", MPI_T_PVAR_CLASS_COUNTER, &number), MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, number, NULL, &connections, &number);
    CHECK_EQUAL(MPI_T_pvar_start(session, connections), MPI_SUCCESS);
}

static int ranks_on_ucx(void)
{
    unsigned long long count = 0;
    MPI_T_pvar_read(session, connections, &count);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, WORLD);
    return (int)count;
}

static void exchange_batch(int round)
{
    static unsigned char outgoing[BATCH][LONGEST], incoming[LONGEST];
    MPI_Request requests[BATCH];
    for (int index = 0; index < BATCH; index++) {
        pattern_fill(outgoing[index], LONGEST >> 2 * index, 1, round + index);
        MPI_Isend(outgoing[index], LONGEST >> 2 * index, MPI_BYTE, next_rank(), 0, WORLD, &requests[index]);
    }
    for (int index = 0; index < BATCH; index++) {
        MPI_Recv(incoming, LONGEST >> 2 * index, MPI_BYTE, previous_rank(), 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(pattern_holds(incoming, LONGEST >> 2 * index, 1, round + index));
    }
    MPI_Waitall(BATCH, requests, MPI_STATUSES_IGNORE);
}

static void stop_for(const char *seconds)
{
    char command[100];
    if (!seconds || world_rank != 1)
        return;
    snprintf(command, sizeof command, "kill -STOP %d; sleep %s; kill -CONT %d", getpid(), seconds, getpid());
    CHECK_EQUAL(system(command), 0);
}

int main(int count, char **arguments)
{
    start_counting();
    test_start();
    CHECK(count > 1);
    bool expects_ucx = strcmp(arguments[1], "ucx") == 0;
    int round = 0;
    do
        exchange_batch(round++);
    while (expects_ucx && ranks_on_ucx() < world_size);
    stop_for(arguments[2]);
    for (int more = 0; more < ROUNDS; more++)
        exchange_batch(round++);
    CHECK_EQUAL(ranks_on_ucx(), expects_ucx ? world_size : 0);
    return test_end();
}
