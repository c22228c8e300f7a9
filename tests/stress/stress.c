/* stress [single|multiple [ROUNDS]]: plays seeded random programs at that thread level, one in each round,
 * and checks every byte. After those rounds it goes on until its standard input ends. drive.py runs it for
 * long; these lines run a few rounds in every pass of the tests, with MPI_THREAD_MULTIPLE:
 *
 * run: 3
 */
#include "offspring.h"
#include "one_sided.h"
#include "pairs.h"
#include "usage.h"

#include <poll.h>

enum { DEFAULT_ROUNDS = 6, DEEPEST = 2 };

static const struct episode {
    void (*play)(struct team *);
    int weight;
    bool nests;
} episodes[] = {
    {play_procession, 12, false}, {play_flood, 10, false},       {play_rally, 10, false},
    {play_shifts, 4, false},      {play_partitions, 3, false},   {play_collectives, 20, false},
    {play_window, 10, false},     {play_communicator, 10, true}, {play_threads, 8, true},
    {play_spawn, 2, true},
};

static const struct episode *random_episode(int depth)
{
    for (;;) {
        const struct episode *episode = &ANY_OF(episodes);
        if (between(1, 20) <= episode->weight && (depth < DEEPEST || !episode->nests))
            return episode;
    }
}

static void play(MPI_Comm comm, int depth)
{
    struct team team = {comm, rank_in(comm), size_of(comm), depth, .last_tag = COMMON_TAGS};
    CHECK(team.size <= MOST_RANKS);
    for (int i = 0; i < MODELS; i++)
        team.models[i] = random_receivable_model();
    for (int left = between(1, depth == 0 ? 6 : 3); left > 0; left--) {
        /* Ranks that part ways in an episode draw different amounts, so they agree beforehand on the sequel.
         */
        uint64_t sequel = random_next(&state);
        choose_delays();
        random_episode(depth)->play(&team);
        state = sequel;
    }
    for (int i = 0; i < MODELS; i++)
        model_free(&team.models[i]);
}

/* Interruptions are the exception, since they would also end a sleep whose wake-up was lost. */
static void play_round(int round)
{
    state = key_for(test_seed(), round);
    private_state = key_for(state, world_rank);
    interrupt_every(one_in(5) ? 500 + private_random(3000) : 0);
    play(MPI_COMM_WORLD, 0);
    interrupt_every(0);
}

/* Opens at once the descriptors that a rank keeps for good, so that any later one counts as growth. */
static void connect_all(void)
{
    state = test_seed();
    exchange(MPI_COMM_WORLD, 1);
    play_spawn(&(struct team){.comm = MPI_COMM_WORLD, .depth = DEEPEST});
}

static bool agree_to_go_on(bool must)
{
    int goes_on = must || (world_rank == 0 && poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0);
    MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    return goes_on;
}

int main(int count, char **arguments)
{
    program = arguments[0];
    test_start_threads(has_role(arguments, "single") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE);
    if (parent_of_job() != MPI_COMM_NULL) {
        play_across(parent_of_job(), true, 0);
        return child_end();
    }
    connect_all();
    int rounds = count > 2 ? atoi(arguments[2]) : DEFAULT_ROUNDS;
    for (int round = 1; agree_to_go_on(round <= rounds); round++) {
        report_usage(round, children_spawned);
        MPI_Barrier(MPI_COMM_WORLD);
        play_round(round);
    }
    return test_end();
}
