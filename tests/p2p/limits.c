/* What other MPIs run out of. The argument names the case; test_limits.py checks what it prints. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "pattern.h"

enum { FLOOD = 1000 * 1000 };

static struct rusage usage(void)
{
    struct rusage result;
    CHECK(getrusage(RUSAGE_SELF, &result) == 0);
    return result;
}

/* Every envelope has arrived before the first receive is posted. */
static void flood(void)
{
    static unsigned char data[KIB];
    for (int index = 0; index < FLOOD && world_rank == 0; index++) {
        MPI_Request request;
        MPI_Isend(data, KIB, MPI_BYTE, 1, index, WORLD, &request);
        MPI_Request_free(&request);
    }
    if (world_rank == 1)
        MPI_Probe(0, FLOOD - 1, WORLD, MPI_STATUS_IGNORE);
    for (int index = 0; index < FLOOD && world_rank == 1; index++) {
        MPI_Status status;
        MPI_Recv(data, KIB, MPI_BYTE, 0, MPI_ANY_TAG, WORLD, &status);
        CHECK(status.MPI_TAG == index && bytes_in(&status) == KIB);
    }
    MPI_Barrier(WORLD);
    printf("peak KiB %ld\n", usage().ru_maxrss);
}

/* The first 4 GiB are one small window mapped again and again, so only the rest needs memory of its own. */
static void huge(void)
{
    enum { WINDOW = 16 * MIB, TAIL = 3 * MIB + 1 };
    int64_t head = INT64_C(4) << 30;
    unsigned char *data =
        mmap(NULL, head + TAIL, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int window = memfd_create("window", 0);
    CHECK(data != MAP_FAILED && window >= 0 && ftruncate(window, WINDOW) == 0);
    for (int64_t offset = 0; offset < head; offset += WINDOW)
        CHECK(mmap(data + offset, WINDOW, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
                   window, 0) != MAP_FAILED);
    if (world_rank == 0) {
        pattern_fill(data, WINDOW, 1, 1);
        pattern_fill(data + head, TAIL, 1, 2);
        MPI_Send_c(data, head + TAIL, MPI_BYTE, 1, 0, WORLD);
        return;
    }
    MPI_Status status;
    MPI_Count count;
    MPI_Recv_c(data, head + TAIL, MPI_BYTE, 0, 0, WORLD, &status);
    MPI_Get_count_c(&status, MPI_BYTE, &count);
    CHECK(count == head + TAIL && bytes_in(&status) == MPI_UNDEFINED);
    CHECK(pattern_holds(data, WINDOW, 1, 1) && pattern_holds(data + head, TAIL, 1, 2));
}

static int64_t processor_microseconds(void)
{
    struct timespec used;
    CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used) == 0);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* The others wait in a receive, a barrier and a send while rank 0 is away for a second. */
static void idle(void)
{
    MPI_Barrier(WORLD);
    int64_t before = processor_microseconds();
    if (world_rank == 0) {
        sleep(1);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
        for (int source = 3; source < world_size; source++)
            MPI_Recv(NULL, 0, MPI_BYTE, source, 0, WORLD, MPI_STATUS_IGNORE);
    } else if (world_rank == 1) {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    } else if (world_rank > 2) {
        MPI_Ssend(NULL, 0, MPI_BYTE, 0, 0, WORLD);
    }
    MPI_Barrier(WORLD);
    printf("processor microseconds %" PRId64 "\n", processor_microseconds() - before);
}

int main(int count, char **arguments)
{
    test_start();
    CHECK_EQUAL(count, 2);
    if (strcmp(arguments[1], "flood") == 0)
        flood();
    else if (strcmp(arguments[1], "huge") == 0)
        huge();
    else
        idle();
    return test_end();
}
