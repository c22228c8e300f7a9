/* Takes random steps while timers kill ranks at random moments, from before MPI_Init to after MPI_Finalize.
 *
 * Whatever succeeds must have the right data. After each round the ranks agree on whether it went well, and
 * else shrink and repeat it. Each survivor prints the answer and a hash of all that was agreed. A rank with
 * the argument "early" lights its fuse at once, and one with any other is spared.
 */
#include <stddef.h>
#include <time.h>

#include "faults.h"

enum { ROUNDS = 12, STEPS = 3, ITEMS = 1000, LONGEST = 200000, RANK_LIMIT = 8, FUSE_MICROSECONDS = 3000 };

static int outgoing[LONGEST];
static int incoming[LONGEST];

static void light_fuse(uint64_t *random)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    int longest = FUSE_MICROSECONDS >> random_below(random, 6);
    struct itimerspec delay = {.it_value.tv_nsec = 1 + 1000L * random_below(random, longest)};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &delay, NULL) == 0);
}

static void fill(int count, int base)
{
    for (int index = 0; index < count; index++)
        outgoing[index] = base + index;
    memset(incoming, -1, count * sizeof(int));
}

static int verify(int error, const int *values, int count, int base, int slope)
{
    for (int index = 0; !error && index < count; index++)
        CHECK_EQUAL(values[index], base + slope * index);
    return error;
}

static int allreduce(MPI_Comm comm, int count, int salt)
{
    int size = size_of(comm);
    MPI_Request request;
    fill(count, salt + rank_in(comm));
    int error = salt % 3 ? MPI_Allreduce(outgoing, incoming, count, MPI_INT, MPI_SUM, comm)
                         : MPI_Iallreduce(outgoing, incoming, count, MPI_INT, MPI_SUM, comm, &request);
    for (int is_done = salt % 3; !is_done && !error;)
        error = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    return verify(error, incoming, count, size * salt + size * (size - 1) / 2, size);
}

static int broadcast(MPI_Comm comm, int count, int salt)
{
    int root = salt % size_of(comm);
    int *values = rank_in(comm) == root ? outgoing : incoming;
    fill(count, salt);
    return verify(MPI_Bcast(values, count, MPI_INT, root, comm), values, count, salt, 1);
}

static int all_to_all(MPI_Comm comm, int count, int salt)
{
    int block = count / RANK_LIMIT;
    fill(count, salt);
    int error = MPI_Alltoall(outgoing, block, MPI_INT, incoming, block, MPI_INT, comm);
    for (int rank = 0; rank < size_of(comm); rank++)
        verify(error, &incoming[(ptrdiff_t)rank * block], block, salt + rank_in(comm) * block, 1);
    return error;
}

static int shift(MPI_Comm comm, int count, int salt)
{
    int size = size_of(comm);
    int previous = (rank_in(comm) + size - 1) % size;
    fill(count, salt + rank_in(comm));
    int error = MPI_Sendrecv(outgoing, count, MPI_INT, (rank_in(comm) + 1) % size, salt, incoming, count,
                             MPI_INT, salt % 2 ? previous : MPI_ANY_SOURCE, salt, comm, MPI_STATUS_IGNORE);
    return verify(error, incoming, count, salt + previous, 1);
}

/* Every rank must get to the agreement, so this can only be the first step of a round. */
static int split(MPI_Comm comm, int count, int salt)
{
    MPI_Comm reversed;
    int error = MPI_Comm_split(comm, 0, -rank_in(comm), &reversed);
    int exists_everywhere = !error;
    if (error)
        MPIX_Comm_revoke(comm);
    bool is_usable = MPIX_Comm_agree(comm, &exists_everywhere) == MPI_SUCCESS && exists_everywhere;
    int outcome = is_usable ? allreduce(reversed, count, salt) : MPIX_ERR_PROC_FAILED;
    if (!error)
        MPI_Comm_free(&reversed);
    return outcome;
}

/* The sum of 1 to ITEMS, shared out among the ranks that there are. */
static int run_round(MPI_Comm comm, uint64_t *random, int *sum)
{
    static int (*const operations[])(MPI_Comm, int, int) = {allreduce, allreduce, broadcast, all_to_all,
                                                            shift,     shift,     split};
    uint64_t choices = random_next(random);
    int error = MPI_SUCCESS;
    for (int step = 0; step < STEPS && !error; step++) {
        int count = 1 + random_below(&choices, LONGEST >> 4 * random_below(&choices, 4));
        int salt = random_below(&choices, 10000);
        error = operations[random_below(&choices, LENGTH_OF(operations) - (step > 0))](comm, count, salt);
    }
    *sum = 0;
    for (int item = 1 + rank_in(comm); item <= ITEMS; item += size_of(comm))
        *sum += item;
    return error ? error : MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_INT, MPI_SUM, comm);
}

/* The rounds in which ranks light their fuses. One rank at least dies, and one at least is spared. */
static int draw_doom(uint64_t *random)
{
    int spared = random_below(random, world_size);
    int doomed = (spared + 1 + random_below(random, world_size - 1)) % world_size;
    int own = ROUNDS + 1;
    for (int rank = 0; rank < world_size; rank++) {
        bool dies = random_below(random, 3) == 0 || rank == doomed;
        int round = random_below(random, ROUNDS + 1);
        if (rank == world_rank && rank != spared && dies)
            own = round;
    }
    return own;
}

int main(int argc, char **argv)
{
    uint64_t random = test_seed();
    bool dies_early = argc > 1 && strcmp(argv[1], "early") == 0;
    if (dies_early)
        light_fuse(&(uint64_t){random});
    test_start();
    test_return_errors();
    uint64_t own_random = test_seed() * RANK_LIMIT + world_rank;
    int doom = argc > 1 ? ROUNDS + 1 : draw_doom(&random);
    MPI_Comm comm;
    CHECK_ERROR(MPIX_Comm_shrink(MPI_COMM_WORLD, &comm), MPI_SUCCESS);
    uint64_t history = 0;
    int answer = 0;
    for (int round = 0; round < ROUNDS;) {
        if (round == doom)
            light_fuse(&own_random);
        int sum;
        int error = run_round(comm, &random, &sum);
        CHECK(!error || error == MPIX_ERR_PROC_FAILED || error == MPIX_ERR_REVOKED);
        if (error)
            MPIX_Comm_revoke(comm);
        int flag = ~(2 << world_rank) ^ (error != MPI_SUCCESS);
        error = MPIX_Comm_agree(comm, &flag);
        history += flag + 1000 * error;
        history = random_next(&history);
        if (!error && flag & 1) {
            answer += sum;
            round++;
            continue;
        }
        MPI_Comm broken = comm;
        CHECK_ERROR(MPIX_Comm_shrink(broken, &comm), MPI_SUCCESS);
        MPI_Comm_free(&broken);
    }
    MPI_Comm_free(&comm);
    if (doom == ROUNDS)
        light_fuse(&own_random);
    CHECK_EQUAL(MPI_Finalize(), MPI_SUCCESS);
    if (doom <= ROUNDS || dies_early)
        for (;;)
            pause();
    printf("answer %d, history %" PRIx64 "\n", answer, history);
    return 0;
}
