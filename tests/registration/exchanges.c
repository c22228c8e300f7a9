/* Long messages between two ranks, with every page checked. For each way of using the buffers, prints how
 * often the rank that did so most has registered memory. The argument is the number of exchanges. */
#include <sys/mman.h>

#include "check.h"

enum { WORDS = 1 << 17, LENGTH = WORDS * sizeof(int64_t), STRIDE = 509, FEW = 6 };

static MPI_T_pvar_session session;
static MPI_T_pvar_handle registrations;

static void start_counting(void)
{
    int provided, index, count;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    CHECK_EQUAL(MPI_T_pvar_get_index("fabric_registrations", MPI_T_PVAR_CLASS_COUNTER, &index), MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &registrations, &count);
    MPI_T_pvar_start(session, registrations);
}

static void report(const char *way)
{
    uint64_t count;
    CHECK_EQUAL(MPI_T_pvar_readreset(session, registrations, &count), MPI_SUCCESS);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
    if (world_rank == 0)
        printf("%s: %" PRIu64 "\n", way, count);
}

static int64_t *map_at(int64_t *address, int kind)
{
    int flags = kind | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    int64_t *mapped = mmap(address, 2L * LENGTH, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(mapped != MAP_FAILED);
    return mapped;
}

/* Sends the first half of the buffer and receives the second, by the request if there is one. */
static void exchange(int64_t *buffer, MPI_Request *request)
{
    static int64_t round;
    int other = 1 - world_rank;
    round += 2;
    for (int index = 0; index < WORDS; index += STRIDE)
        buffer[index] = (round + world_rank) * WORDS + index;
    if (request) {
        MPI_Start(request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
    } else {
        MPI_Sendrecv(buffer, WORDS, MPI_INT64_T, other, 0, buffer + WORDS, WORDS, MPI_INT64_T, other, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    int wrong = 0;
    for (int index = 0; index < WORDS; index += STRIDE)
        wrong += buffer[WORDS + index] != (round + other) * WORDS + index;
    CHECK_EQUAL(wrong, 0);
}

static void exchange_often(const char *way, int64_t *buffer, long count, MPI_Request *request)
{
    for (long round = 0; round < count; round++)
        exchange(buffer, request);
    report(way);
}

static void exchange_changing(int64_t *buffer)
{
    for (int round = 0; round < FEW; round++) {
        if (round % 2)
            CHECK_EQUAL(madvise(buffer, 2L * LENGTH, MADV_DONTNEED), 0);
        else
            map_at(buffer, MAP_PRIVATE);
        exchange(buffer, NULL);
    }
    report("changing");
}

/* The kernel does not report on shared memory. */
static void exchange_shared(void)
{
    int64_t *buffer = map_at(NULL, MAP_SHARED);
    exchange_often("shared", buffer, FEW, NULL);

    MPI_Comm pair;
    MPI_Request request;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &(int){1 - world_rank}, MPI_UNWEIGHTED, 1,
                                   &(int){1 - world_rank}, MPI_UNWEIGHTED, MPI_INFO_NULL, false, &pair);
    MPI_Neighbor_alltoall_init(buffer, WORDS, MPI_INT64_T, buffer + WORDS, WORDS, MPI_INT64_T, pair,
                               MPI_INFO_NULL, &request);
    exchange_often("persistent collective", buffer, FEW, &request);
    MPI_Request_free(&request);
    MPI_Comm_free(&pair);
}

static void exchange_window(void)
{
    MPI_Win window;
    int64_t *buffer;
    MPI_Win_allocate(2L * LENGTH, 1, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&buffer, &window);
    exchange_often("window", buffer, FEW, NULL);
    MPI_Win_free(&window);
}

int main(int count, char **arguments)
{
    test_start();
    CHECK(count == 2 && world_size == 2);
    start_counting();
    int64_t *buffer = map_at(NULL, MAP_PRIVATE);
    exchange_often("first", buffer, 1, NULL); /* it starts before there is a connection */
    exchange_often("same", buffer, strtol(arguments[1], NULL, 10), NULL);
    exchange_changing(buffer);
    exchange_shared();
    exchange_window();
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return test_end();
}
