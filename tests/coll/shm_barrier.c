/* The shared-memory barrier and its short allreduces give the bits that messages give, whether they complete
 * or are cancelled, and are used again after a mismatch.
 *
 * run: 2 5 DUNLIN_ALGORITHMS=barrier-meeting,allreduce-meeting
 * run: 3 DUNLIN_ALGORITHMS=barrier-meeting,allreduce-meeting DUNLIN_SPIN_TIME=3
 * run: 7
 */
#include <pthread.h>

#include "check.h"

enum { ROUNDS = 300, MOST_VALUES = 32, THREADS = 2, MORE_THAN_THE_QUOTA = 270 };

static MPI_T_pvar_session session;
static MPI_T_pvar_handle sent;

static void watch_messages(void)
{
    int provided, index, count;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    CHECK_EQUAL(MPI_T_pvar_get_index("messages_sent", MPI_T_PVAR_CLASS_COUNTER, &index), MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &sent, &count);
    MPI_T_pvar_start(session, sent);
}

static unsigned long long messages_sent(void)
{
    unsigned long long count;
    CHECK_EQUAL(MPI_T_pvar_read(session, sent, &count), MPI_SUCCESS);
    return count;
}

/* Any other order of operands would round differently. The nonblocking call always uses messages. */
static void reduce_and_compare(MPI_Comm comm, int count, uint64_t *random)
{
    double values[MOST_VALUES], expected[MOST_VALUES];
    for (int i = 0; i < count; i++)
        values[i] = (double)(random_next(random) >> random_below(random, 60)) / 3;
    MPI_Request request;
    MPI_Iallreduce(values, expected, count, MPI_DOUBLE, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (random_below(random, 40) == 0)
        usleep(random_below(random, 1000));
    CHECK_EQUAL(MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, comm), MPI_SUCCESS);
    for (int i = 0; i < count; i++)
        CHECK(values[i] == expected[i]);
}

static void *reduce_often(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    uint64_t shared = test_seed();
    uint64_t private = test_seed() + 1 + world_rank;
    for (int round = 0; round < ROUNDS; round++) {
        reduce_and_compare(comm, 1 + random_below(&shared, MOST_VALUES), &private);
        for (int barriers = random_below(&shared, 3); barriers > 0; barriers--)
            CHECK_EQUAL(MPI_Barrier(comm), MPI_SUCCESS);
    }
    return NULL;
}

static void test_threads(void)
{
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, reduce_often, &comms[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
        MPI_Comm_free(&comms[i]);
    }
}

static bool uses_shm_barrier(void)
{
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    bool is_whole = size_of(host) == world_size;
    MPI_Comm_free(&host);
    return is_whole && getenv("DUNLIN_ALGORITHMS") && !getenv("DUNLIN_SPIN_TIME") &&
           !getenv("DUNLIN_TRANSPORTS") && !getenv("DUNLIN_CHECK");
}

/* Any one barrier may be cancelled, if a rank is late. */
static void await_barrier_without_messages(MPI_Comm comm)
{
    for (bool took_messages = uses_shm_barrier(); took_messages;) {
        unsigned long long before = messages_sent();
        CHECK_EQUAL(MPI_Barrier(comm), MPI_SUCCESS);
        took_messages = messages_sent() > before;
        MPI_Allreduce(MPI_IN_PLACE, &took_messages, 1, MPI_C_BOOL, MPI_LOR, comm);
    }
}

/* Rank 0's count is first larger than the others', and then too large for the shared-memory barrier. */
static void test_disagreement(void)
{
    int values[4 * MOST_VALUES] = {0};
    int wrong_counts[] = {2, LENGTH_OF(values)};
    uint64_t random = test_seed() + world_rank;
    for (int i = 0; i < LENGTH_OF(wrong_counts); i++) {
        int count = world_rank == 0 ? wrong_counts[i] : 1;
        CHECK(MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD) != MPI_SUCCESS);
        reduce_and_compare(MPI_COMM_WORLD, 1, &random);
        await_barrier_without_messages(MPI_COMM_WORLD);
    }
}

static void test_many_communicators(void)
{
    MPI_Comm comms[MORE_THAN_THE_QUOTA];
    uint64_t random = test_seed() + world_rank;
    for (int i = 0; i < LENGTH_OF(comms); i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        reduce_and_compare(comms[i], 1, &random);
    }
    for (int i = 0; i < LENGTH_OF(comms); i++)
        MPI_Comm_free(&comms[i]);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[0]);
    await_barrier_without_messages(comms[0]);
    MPI_Comm_free(&comms[0]);
}

int main(void)
{
    test_start_threads(MPI_THREAD_MULTIPLE);
    test_return_errors();
    watch_messages();
    reduce_often(&(MPI_Comm){MPI_COMM_WORLD});
    await_barrier_without_messages(MPI_COMM_WORLD);
    test_threads();
    test_disagreement();
    test_many_communicators();
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return test_end();
}
