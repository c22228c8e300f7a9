/* Rank 1 dies while long messages are under way to and from rank 0. Rank 0 must get an error, and have its
 * buffers back: it unmaps them, and goes on with rank 2. */
#include <signal.h>
#include <sys/mman.h>

#include "../p2p/pattern.h"

enum { VICTIM = 1, BYSTANDER = 2, LONG = 2 * MIB, MESSAGES = 3, REQUESTS = 2 * MESSAGES };

static unsigned char *map_buffers(void)
{
    void *buffers = mmap(NULL, REQUESTS * LONG, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffers != MAP_FAILED);
    return buffers;
}

static void start_exchange(int other, unsigned char *buffers, MPI_Request *requests)
{
    MPI_Sendrecv(NULL, 0, MPI_BYTE, other, 1, NULL, 0, MPI_BYTE, other, 1, WORLD, MPI_STATUS_IGNORE);
    for (int index = 0; index < REQUESTS; index += 2) {
        MPI_Irecv(buffers + index * LONG, LONG, MPI_BYTE, other, 0, WORLD, &requests[index]);
        MPI_Isend(buffers + (index + 1) * LONG, LONG, MPI_BYTE, other, 0, WORLD, &requests[index + 1]);
    }
}

static void die_in_the_midst(void)
{
    MPI_Request requests[REQUESTS];
    start_exchange(0, map_buffers(), requests);
    MPI_Waitany(REQUESTS, requests, &(int){0}, MPI_STATUS_IGNORE);
    raise(SIGKILL);
}

/* The victim has answered one message at most, or a few that ended in the same poll. */
static void survive(void)
{
    MPI_Request requests[REQUESTS];
    unsigned char *buffers = map_buffers();
    int failures = 0;
    start_exchange(VICTIM, buffers, requests);
    for (int index = 0; index < REQUESTS; index++) {
        int error = MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
        if (error != MPI_SUCCESS)
            CHECK_ERROR(error, MPIX_ERR_PROC_FAILED);
        failures += error != MPI_SUCCESS;
    }
    printf("%d of %d transfers failed\n", failures, REQUESTS);
    CHECK(munmap(buffers, REQUESTS * LONG) == 0);
    CHECK_ERROR(MPI_Recv(NULL, 0, MPI_BYTE, VICTIM, 2, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
}

static void exchange_with(int other)
{
    enum { BYTES = 256 * KIB };
    unsigned char *buffers = map_buffers();
    pattern_fill(buffers, BYTES, 1, world_rank);
    CHECK(MPI_Sendrecv(buffers, BYTES, MPI_BYTE, other, 0, buffers + BYTES, BYTES, MPI_BYTE, other, 0, WORLD,
                       MPI_STATUS_IGNORE) == MPI_SUCCESS);
    CHECK(pattern_holds(buffers + BYTES, BYTES, 1, other));
}

int main(void)
{
    test_start();
    test_return_errors();
    if (world_rank == VICTIM)
        die_in_the_midst();
    if (world_rank == 0)
        survive();
    exchange_with(BYSTANDER - world_rank);
    return test_end();
}
