/* Threads that block in MPI at once, and wake each other.
 *
 * run: 1 2
 * run: 2 DUNLIN_WAKEUPS=strict DUNLIN_SPIN_TIME=0
 */
#include <pthread.h>

#include "pattern.h"

enum { THREADS = 4, ROUNDS = 150 };

static MPI_Comm comms[THREADS];

/* Each thread sends to the next thread of the next rank, so that none can finish alone. */
static void *pass_around(void *argument)
{
    int thread = (int)((MPI_Comm *)argument - comms);
    unsigned char *outgoing = test_allocate((size_t)400 * KIB);
    unsigned char *incoming = test_allocate((size_t)400 * KIB);
    for (int round = 0; round < ROUNDS; round++) {
        int bytes = round % 50 == 0 ? 400 * KIB : round % 5 * 700;
        MPI_Request request;
        MPI_Message message;
        pattern_fill(outgoing, bytes, 1, round);
        MPI_Issend(outgoing, bytes, MPI_BYTE, next_rank(), (thread + 1) % THREADS, WORLD, &request);
        MPI_Mprobe(previous_rank(), thread, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(incoming, bytes, MPI_BYTE, &message, MPI_STATUS_IGNORE);
        CHECK(pattern_holds(incoming, bytes, 1, round));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        int sum;
        MPI_Iallreduce(&round, &sum, 1, MPI_INT, MPI_SUM, comms[thread], &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(sum, round * world_size);
    }
    free(outgoing);
    free(incoming);
    return NULL;
}

static void *await(void *request)
{
    int is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    return NULL;
}

/* No packet ends these waits; another thread's call does. */
static void test_local_wakeups(void)
{
    MPI_Request requests[2];
    pthread_t threads[2];
    MPI_Grequest_start(NULL, NULL, NULL, NULL, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_BYTE, 0, 99, WORLD, &requests[1]);
    MPI_Request copies[2] = {requests[0], requests[1]};
    for (int index = 0; index < 2; index++)
        CHECK(pthread_create(&threads[index], NULL, await, &requests[index]) == 0);
    MPI_Barrier(WORLD);
    MPI_Grequest_complete(copies[0]);
    CHECK(pthread_join(threads[0], NULL) == 0);
    MPI_Cancel(&copies[1]);
    CHECK(pthread_join(threads[1], NULL) == 0);
}

int main(void)
{
    test_start_threads(MPI_THREAD_MULTIPLE);
    pthread_t threads[THREADS];
    for (int thread = 0; thread < THREADS; thread++)
        MPI_Comm_dup(WORLD, &comms[thread]);
    for (int thread = 0; thread < THREADS; thread++)
        CHECK(pthread_create(&threads[thread], NULL, pass_around, &comms[thread]) == 0);
    for (int thread = 0; thread < THREADS; thread++) {
        CHECK(pthread_join(threads[thread], NULL) == 0);
        MPI_Comm_free(&comms[thread]);
    }
    for (int round = 0; round < 50; round++)
        test_local_wakeups();
    return test_end();
}
