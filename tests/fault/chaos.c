/* Takes random steps while timers kill ranks at random moments, from before MPI_Init to after MPI_Finalize.
 *
 * Whatever succeeds must have the right data. After each round the ranks agree on whether it went well, and
 * else shrink and repeat it. Each survivor prints the answer and a hash of all that was agreed. A rank with
 * the argument "early" starts its kill timer at once, and one with any other is spared. TEST_FAMILY keeps the
 * steps to one family of calls.
 */
#include <time.h>

#include "steps.h"

enum { ROUNDS = 12, STEPS = 3, ITEMS = 1000, FUSE_MICROSECONDS = 3000 };

static const struct family {
    const char *name;
    step *steps[8];
} families[] = {
    {"messages", {shift, shift, partitions, probe}},
    {"collectives", {allreduce, allreduce, broadcast, all_to_all, gather, persistent_scan}},
    {"communicators", {construct}},
    {"windows", {window}},
    {"files", {file}},
};

static void start_kill_timer(uint64_t *random)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    int longest = FUSE_MICROSECONDS >> random_below(random, 6);
    struct itimerspec delay = {.it_value.tv_nsec = 1 + 1000L * random_below(random, longest)};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &delay, NULL) == 0);
}

static step *draw_step(uint64_t *choices)
{
    const char *name = getenv("TEST_FAMILY");
    const struct family *family = &families[name ? 0 : random_below(choices, LENGTH_OF(families))];
    while (name && strcmp(family->name, name) != 0)
        CHECK(++family < families + LENGTH_OF(families));
    step *drawn = NULL;
    while (!drawn)
        drawn = family->steps[random_below(choices, LENGTH_OF(family->steps))];
    return drawn;
}

/* The sum of 1 to ITEMS, shared out among the ranks that there are. */
static int run_round(MPI_Comm comm, uint64_t *random, int *sum)
{
    uint64_t choices = random_next(random);
    int error = MPI_SUCCESS;
    for (int index = 0; index < STEPS && !error; index++) {
        int count = 1 + random_below(&choices, LONGEST >> 4 * random_below(&choices, 4));
        int salt = random_below(&choices, 10000);
        step *drawn = draw_step(&choices);
        if (drawn != construct || index == 0)
            error = drawn(comm, count, salt);
    }
    *sum = 0;
    for (int item = 1 + rank_in(comm); item <= ITEMS; item += size_of(comm))
        *sum += item;
    return error ? error : MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_INT, MPI_SUM, comm);
}

/* The rounds in which ranks start their kill timers. One rank at least dies, and one at least is spared. */
static int draw_fatal_round(uint64_t *random)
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
        start_kill_timer(&(uint64_t){random});
    test_start();
    test_return_errors();
    uint64_t own_random = test_seed() * RANK_LIMIT + world_rank;
    int fatal_round = argc > 1 ? ROUNDS + 1 : draw_fatal_round(&random);
    MPI_Comm comm;
    CHECK_ERROR(MPIX_Comm_shrink(MPI_COMM_WORLD, &comm), MPI_SUCCESS);
    uint64_t history = 0;
    int answer = 0;
    for (int round = 0; round < ROUNDS;) {
        if (round == fatal_round)
            start_kill_timer(&own_random);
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
    if (fatal_round == ROUNDS)
        start_kill_timer(&own_random);
    CHECK_EQUAL(MPI_Finalize(), MPI_SUCCESS);
    if (fatal_round <= ROUNDS || dies_early)
        for (;;)
            pause();
    printf("answer %d, history %" PRIx64 "\n", answer, history);
    return 0;
}
