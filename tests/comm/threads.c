/* Threads make communicators over the same group at once, told apart only by their parents or tags.
 * run: 3
 */
#include <pthread.h>

#include "verify.h"

enum { THREADS = 4 };

static struct worker {
    pthread_t thread;
    MPI_Comm parent;
} workers[THREADS];

/* Every member of the communicator is the same worker of its process. */
static void verify_workers(MPI_Comm comm, int number)
{
    int extremes[] = {number, -number};
    MPI_Allreduce(MPI_IN_PLACE, extremes, 2, MPI_INT, MPI_MAX, comm);
    CHECK(extremes[0] == number && extremes[1] == -number);
    MPI_Comm_free(&comm);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    int number = (int)(worker - workers);
    char tag[] = {(char)('a' + number), '\0'};
    MPI_Group group;
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    for (int round = 0; round < 25; round++) {
        MPI_Comm comm;
        MPI_Request request;
        MPI_Comm_idup(worker->parent, &comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        verify_workers(comm, number);
        MPI_Comm_create_group(worker->parent, group, 0, &comm);
        verify_workers(comm, number);
        MPI_Comm_create_group(MPI_COMM_WORLD, group, number, &comm);
        verify_workers(comm, number);
        MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        verify_workers(comm, number);
    }
    MPI_Group_free(&group);
    return NULL;
}

int main(void)
{
    test_start_threads(MPI_THREAD_MULTIPLE);
    /* Each parent begins at another rank. The padding makes those ranks all give theirs the same id. */
    MPI_Comm padding[THREADS];
    for (int number = world_rank; number < THREADS; number++)
        MPI_Comm_dup(MPI_COMM_SELF, &padding[number]);
    for (int number = 0; number < THREADS; number++)
        MPI_Comm_split(MPI_COMM_WORLD, 0, world_rank != number, &workers[number].parent);
    for (int number = 0; number < THREADS; number++)
        CHECK_EQUAL(pthread_create(&workers[number].thread, NULL, work, &workers[number]), 0);
    for (int number = 0; number < THREADS; number++) {
        CHECK_EQUAL(pthread_join(workers[number].thread, NULL), 0);
        MPI_Comm_free(&workers[number].parent);
    }
    for (int number = world_rank; number < THREADS; number++)
        MPI_Comm_free(&padding[number]);
    return test_end();
}
