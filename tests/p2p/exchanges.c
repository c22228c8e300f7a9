/* Messages of a few pieces in changing patterns, so that their shared-memory blocks pile up at some ranks,
 * run out at others, and return to their owners. Every byte is checked.
 *
 * run: 2 3 6
 * run: 2 DUNLIN_SINGLE_COPY=off
 */
#include "check.h"

enum { RANK_LIMIT = 6, ROUNDS = 400, MOST_WORDS = 40 * 1024 };
enum pattern { PATTERN_ALL, PATTERN_RING, PATTERN_INWARD, PATTERN_OUTWARD, PATTERNS };

struct round {
    int number;
    enum pattern pattern;
    int center;
    int words;
};

static uint64_t outgoing[RANK_LIMIT][MOST_WORDS], incoming[RANK_LIMIT][MOST_WORDS];

static bool sends(const struct round *round, int from, int to)
{
    if (round->pattern == PATTERN_RING)
        return to == (from + 1) % world_size;
    return round->pattern == PATTERN_ALL || round->center == (round->pattern == PATTERN_INWARD ? to : from);
}

static uint64_t first_word(const struct round *round, int from, int to)
{
    return (uint64_t)((round->number * RANK_LIMIT + from) * RANK_LIMIT + to) << 32;
}

static void run_round(const struct round *round)
{
    MPI_Request requests[2 * RANK_LIMIT];
    int count = 0;
    for (int other = 0; other < world_size; other++) {
        if (sends(round, other, world_rank))
            MPI_Irecv(incoming[other], round->words, MPI_UINT64_T, other, 0, MPI_COMM_WORLD,
                      &requests[count++]);
        if (!sends(round, world_rank, other))
            continue;
        for (int i = 0; i < round->words; i++)
            outgoing[other][i] = first_word(round, world_rank, other) + i;
        MPI_Isend(outgoing[other], round->words, MPI_UINT64_T, other, 0, MPI_COMM_WORLD, &requests[count++]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int other = 0; other < world_size; other++)
        for (int i = 0; sends(round, other, world_rank) && i < round->words; i++)
            CHECK_EQUAL(incoming[other][i], first_word(round, other, world_rank) + i);
}

int main(void)
{
    test_start();
    CHECK(world_size <= RANK_LIMIT);
    uint64_t random = test_seed();
    for (int number = 0; number < ROUNDS; number++) {
        struct round round = {.number = number, .pattern = random_below(&random, PATTERNS)};
        round.center = random_below(&random, world_size);
        round.words = random_below(&random, MOST_WORDS >> random_below(&random, 7));
        run_round(&round);
    }
    return test_end();
}
