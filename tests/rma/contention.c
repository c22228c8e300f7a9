/* Atomicity and locks when all ranks go for the same memory, and programs that spin on a window.
 *
 * run: 2 5 DUNLIN_WAKEUPS=strict DUNLIN_SPIN_TIME=0
 * run: 3 DUNLIN_TRANSPORTS=tcp
 */
#include <complex.h>
#include <stddef.h>

#include "windows.h"

enum { TURNS = 200, LONG_TURNS = 10, LONG_COUNT = 5000, MOST_RANKS = 8 };

struct short_pair {
    short value;
    int index;
};

struct counters {
    int64_t tickets;
    int64_t swapped;
    int64_t protected[2];
    int64_t flag;
    double real;
    long double complex wide;
    int8_t narrow;
    char unaligned[1 + sizeof(int32_t)];
    int32_t integers[LONG_COUNT];
    int64_t words[LONG_COUNT];
    int64_t own_words[MOST_RANKS];
    double reals[LONG_COUNT];
    struct short_pair pairs[LONG_COUNT];
};

#define AT(rank, field) (rank), window->starts[rank] + (MPI_Aint)offsetof(struct counters, field)

static void swap_in_increment(const struct window *window)
{
    for (int64_t expected = 0, found = -1; found != expected;) {
        expected = found < 0 ? 0 : found;
        MPI_Compare_and_swap(&(int64_t){expected + 1}, &expected, &found, MPI_INT64_T, AT(0, swapped),
                             window->win);
        MPI_Win_flush_local(0, window->win);
    }
}

static void test_single_elements(const struct window *window)
{
    static const struct counters ones = {
        .tickets = 1, .real = 1, .wide = 1 + 2 * I, .narrow = 1, .integers = {1}};
    int64_t ticket_sum = 0;
    MPI_Win_lock_all(0, window->win);
    for (int64_t turn = 0, previous = -1, ticket; turn < TURNS; turn++) {
        double real;
        MPI_Fetch_and_op(&ones.tickets, &ticket, MPI_INT64_T, AT(0, tickets), MPI_SUM, window->win);
        MPI_Fetch_and_op(&ones.real, &real, MPI_DOUBLE, AT(0, real), MPI_SUM, window->win);
        MPI_Accumulate(&ones.wide, 1, MPI_C_LONG_DOUBLE_COMPLEX, AT(0, wide), 1, MPI_C_LONG_DOUBLE_COMPLEX,
                       MPI_SUM, window->win);
        MPI_Accumulate(&ones.narrow, 1, MPI_INT8_T, AT(0, narrow), 1, MPI_INT8_T, MPI_SUM, window->win);
        MPI_Accumulate(ones.integers, 1, MPI_INT32_T, AT(0, unaligned[1]), 1, MPI_INT32_T, MPI_SUM,
                       window->win);
        MPI_Win_flush(0, window->win);
        CHECK(ticket > previous && real >= turn);
        previous = ticket;
        ticket_sum += ticket;
        swap_in_increment(window);
    }
    MPI_Win_unlock_all(window->win);
    window_settle(window);

    int64_t total = (int64_t)TURNS * window->size;
    MPI_Allreduce(MPI_IN_PLACE, &ticket_sum, 1, MPI_INT64_T, MPI_SUM, window->comm);
    CHECK_EQUAL(ticket_sum, total * (total - 1) / 2);
    const struct counters *counters = window->memory;
    int32_t unaligned;
    memcpy(&unaligned, counters->unaligned + 1, sizeof unaligned);
    if (window->rank == 0) {
        CHECK(counters->tickets == total && counters->swapped == total && unaligned == total);
        CHECK(counters->real == total && counters->wide == total * ones.wide);
        CHECK_EQUAL(counters->narrow, (int8_t)total);
    }
}

/* Long accumulates race with each other, and with short ones on their last element. */
static void test_long_accumulates(const struct window *window)
{
    static struct counters own;
    static struct short_pair fetched[LONG_COUNT];
    int32_t tickets[TURNS / LONG_TURNS];
    for (int index = 0; index < LONG_COUNT; index++) {
        own.integers[index] = 1;
        own.reals[index] = 1;
        own.pairs[index] =
            (struct short_pair){(short)(1 + (index + window->rank) % window->size), window->rank};
    }
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    for (int turn = 0; turn < LONG_TURNS; turn++) {
        MPI_Accumulate(own.integers, LONG_COUNT, MPI_INT32_T, AT(0, integers), LONG_COUNT, MPI_INT32_T,
                       MPI_SUM, window->win);
        MPI_Accumulate(own.reals, LONG_COUNT, MPI_DOUBLE, AT(0, reals), LONG_COUNT, MPI_DOUBLE, MPI_SUM,
                       window->win);
        MPI_Accumulate(own.reals, 1, MPI_DOUBLE, AT(0, reals[LONG_COUNT - 1]), 1, MPI_DOUBLE, MPI_SUM,
                       window->win);
        for (int count = 0; count < TURNS / LONG_TURNS; count++)
            MPI_Fetch_and_op(own.integers, &tickets[count], MPI_INT32_T, AT(0, integers[LONG_COUNT - 1]),
                             MPI_SUM, window->win);
        MPI_Get_accumulate(own.pairs, LONG_COUNT, MPI_SHORT_INT, fetched, LONG_COUNT, MPI_SHORT_INT,
                           AT(0, pairs), LONG_COUNT, MPI_SHORT_INT, MPI_MAXLOC, window->win);
        MPI_Win_flush(0, window->win);
        for (int index = 0; index < LONG_COUNT; index++)
            CHECK(fetched[index].value == 0 ||
                  fetched[index].value == 1 + (index + fetched[index].index) % window->size);
    }
    MPI_Win_unlock(0, window->win);
    window_settle(window);

    const struct counters *counters = window->memory;
    for (int index = 0; index < LONG_COUNT && window->rank == 0; index++) {
        CHECK_EQUAL(counters->integers[index],
                    (LONG_TURNS + (index == LONG_COUNT - 1 ? TURNS : 0)) * window->size);
        CHECK_EQUAL(counters->reals[index], LONG_TURNS * window->size * (index == LONG_COUNT - 1 ? 2 : 1));
        CHECK_EQUAL(counters->pairs[index].value, window->size);
        CHECK_EQUAL((index + counters->pairs[index].index) % window->size, window->size - 1);
    }
}

/* A counter in the middle of 64-bit integers, which is a card's one kind of atomic, races with accumulates on
 * all of them and on every other one. */
static void test_counter_among_words(const struct window *window)
{
    enum { COUNTER = LONG_COUNT / 2 };
    static int64_t ones[LONG_COUNT];
    static int64_t fetched[LONG_COUNT];
    MPI_Datatype alternate;
    MPI_Type_vector(LONG_COUNT / 2, 1, 2, MPI_INT64_T, &alternate);
    MPI_Type_commit(&alternate);
    for (int index = 0; index < LONG_COUNT; index++)
        ones[index] = 1;
    MPI_Win_lock_all(0, window->win);
    for (int64_t turn = 0, ticket; turn < LONG_TURNS; turn++) {
        MPI_Accumulate(ones, LONG_COUNT / 2, MPI_INT64_T, AT(0, words), 1, alternate, MPI_SUM, window->win);
        MPI_Fetch_and_op(ones, &ticket, MPI_INT64_T, AT(0, words[COUNTER]), MPI_SUM, window->win);
        MPI_Get_accumulate(ones, LONG_COUNT, MPI_INT64_T, fetched, LONG_COUNT, MPI_INT64_T, AT(0, words),
                           LONG_COUNT, MPI_INT64_T, MPI_SUM, window->win);
        for (int count = 0; count < LONG_TURNS; count++)
            MPI_Accumulate(ones, 1, MPI_INT64_T, AT(0, words[COUNTER]), 1, MPI_INT64_T, MPI_SUM, window->win);
        MPI_Win_flush(0, window->win);
        CHECK(fetched[COUNTER] > ticket && fetched[0] > 2 * turn && fetched[LONG_COUNT - 1] >= turn);
    }
    MPI_Win_unlock_all(window->win);
    window_settle(window);

    const struct counters *counters = window->memory;
    for (int index = 0; index < LONG_COUNT && window->rank == 0; index++)
        CHECK_EQUAL(counters->words[index],
                    (2 - index % 2 + (index == COUNTER ? 1 + LONG_TURNS : 0)) * LONG_TURNS * window->size);
    MPI_Type_free(&alternate);
}

/* Operations that do not commute follow each other on one word with no flush between them. */
static void test_order_on_one_word(const struct window *window)
{
    enum { STEPS = 60 };
    const MPI_Op ops[] = {MPI_SUM, MPI_REPLACE, MPI_SUM, MPI_BXOR, MPI_MAX, MPI_PROD};
    int64_t operands[STEPS];
    int64_t fetched[STEPS];
    int64_t expected[STEPS + 1] = {0};
    uint64_t seed = test_seed() + window->rank;
    MPI_Aint at = window->starts[0] + (MPI_Aint)offsetof(struct counters, own_words[window->rank]);
    CHECK(window->size <= MOST_RANKS);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    for (int step = 0; step < STEPS; step++) {
        MPI_Op op = ops[step % LENGTH_OF(ops)];
        operands[step] = 1 + random_below(&seed, 1000);
        expected[step + 1] = op == MPI_REPLACE ? operands[step] : expected[step];
        if (op != MPI_REPLACE)
            MPI_Reduce_local(&operands[step], &expected[step + 1], 1, MPI_INT64_T, op);
        fetched[step] = expected[step];
        if (random_below(&seed, 2))
            MPI_Accumulate(&operands[step], 1, MPI_INT64_T, 0, at, 1, MPI_INT64_T, op, window->win);
        else
            MPI_Fetch_and_op(&operands[step], &fetched[step], MPI_INT64_T, 0, at, op, window->win);
    }
    int64_t last;
    MPI_Request request;
    MPI_Rget_accumulate(NULL, 0, MPI_INT64_T, &last, 1, MPI_INT64_T, 0, at, 1, MPI_INT64_T, MPI_NO_OP,
                        window->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(last, expected[STEPS]);
    MPI_Win_unlock(0, window->win);
    CHECK(memcmp(fetched, expected, sizeof fetched) == 0);
}

/* Many short accumulates between two flushes, which lie within, across and apart from each other, and in part
 * on a counter. Each rank also replaces and multiplies elements of its own, which shows their order. */
static void test_many_short_accumulates(const struct window *window)
{
    enum { STEPS = 150, RANGE = 100, LONGEST = 6 };
    static const int64_t ones[LONGEST] = {1, 1, 1, 1, 1, 1};
    int64_t sums[RANGE + LONGEST] = {0};
    int32_t own[RANGE + LONGEST] = {0};
    uint64_t seed = test_seed() + window->rank;
    MPI_Aint lane = (MPI_Aint)(window->rank * sizeof own);
    MPI_Win_lock_all(0, window->win);
    MPI_Fetch_and_op(NULL, &(int64_t){0}, MPI_INT64_T, AT(0, words[RANGE / 2]), MPI_NO_OP, window->win);
    for (int step = 0; step < STEPS; step++) {
        int first = random_below(&seed, RANGE);
        int count = 2 + random_below(&seed, LONGEST - 1);
        int32_t operands[LONGEST];
        for (int index = 0; index < count; index++) {
            sums[first + index]++;
            operands[index] = step % 2 ? step : 2;
            own[first + index] = step % 2 ? step : 2 * own[first + index];
        }
        MPI_Accumulate(ones, count, MPI_INT64_T, AT(0, words[first]), count, MPI_INT64_T, MPI_SUM,
                       window->win);
        MPI_Accumulate(operands, count, MPI_INT32_T, AT(0, integers[first]) + lane, count, MPI_INT32_T,
                       step % 2 ? MPI_REPLACE : MPI_PROD, window->win);
        MPI_Win_flush_local(0, window->win);
    }
    int32_t fetched[LENGTH_OF(own)];
    MPI_Get_accumulate(NULL, 0, MPI_INT32_T, fetched, LENGTH_OF(own), MPI_INT32_T, AT(0, integers) + lane,
                       LENGTH_OF(own), MPI_INT32_T, MPI_NO_OP, window->win);
    MPI_Win_unlock_all(window->win);
    CHECK(memcmp(fetched, own, sizeof own) == 0);
    MPI_Allreduce(MPI_IN_PLACE, sums, LENGTH_OF(sums), MPI_INT64_T, MPI_SUM, window->comm);
    const struct counters *counters = window->memory;
    CHECK(window->rank > 0 || memcmp(counters->words, sums, sizeof sums) == 0);
}

/* A writer raises two values in separate steps, and no reader may find them apart. */
static void test_locks_exclude(const struct window *window)
{
    for (int turn = 0; turn < TURNS; turn++) {
        int64_t values[2];
        bool writes = turn % 2 == 0;
        if (turn % 4 == 1)
            MPI_Win_lock_all(0, window->win);
        else
            MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window->win);
        MPI_Get(values, 2, MPI_INT64_T, AT(0, protected), 2, MPI_INT64_T, window->win);
        MPI_Win_flush(0, window->win);
        CHECK_EQUAL(values[0], values[1]);
        values[0]++;
        for (int index = 0; index < 2 && writes; index++) {
            MPI_Put(values, 1, MPI_INT64_T, AT(0, protected) + index * sizeof *values, 1, MPI_INT64_T,
                    window->win);
            MPI_Win_flush(0, window->win);
        }
        if (turn % 4 == 1)
            MPI_Win_unlock_all(window->win);
        else
            MPI_Win_unlock(0, window->win);
    }
    window_settle(window);
    const struct counters *counters = window->memory;
    CHECK_EQUAL(counters->protected[1], window -> rank == 0 ? TURNS / 2 * window -> size : 0);
}

/* The readers take the lock again and again until the writer has had it. */
static void test_writer_gets_its_turn(const struct window *window)
{
    bool writes = window->rank == window->size - 1;
    for (int64_t flag = writes, is_over = false; !is_over; is_over = flag) {
        MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window->win);
        if (writes)
            MPI_Put(&flag, 1, MPI_INT64_T, AT(0, flag), 1, MPI_INT64_T, window->win);
        else
            MPI_Get(&flag, 1, MPI_INT64_T, AT(0, flag), 1, MPI_INT64_T, window->win);
        MPI_Win_unlock(0, window->win);
    }
}

static int64_t read_own_flag(const struct window *window, int manner)
{
    int64_t flag;
    if (manner == 0) {
        MPI_Win_sync(window->win);
        return ((volatile struct counters *)window->memory)->flag;
    }
    if (manner == 1)
        MPI_Fetch_and_op(NULL, &flag, MPI_INT64_T, AT(window->rank, flag), MPI_NO_OP, window->win);
    else
        MPI_Compare_and_swap(&(int64_t){-1}, &(int64_t){-1}, &flag, MPI_INT64_T, AT(window->rank, flag),
                             window->win);
    MPI_Win_flush(window->rank, window->win);
    return flag;
}

/* A token goes round the ranks, each of which only spins on its own memory meanwhile. */
static void test_spinning(const struct window *window)
{
    MPI_Win_lock_all(0, window->win);
    for (int64_t lap = 1; lap <= 6; lap++) {
        while (read_own_flag(window, (int)lap % 3) != lap - (window->rank == 0))
            continue;
        MPI_Accumulate(&lap, 1, MPI_INT64_T, AT(next_rank(window), flag), 1, MPI_INT64_T, MPI_REPLACE,
                       window->win);
        MPI_Win_flush(next_rank(window), window->win);
    }
    MPI_Win_unlock_all(window->win);
}

/* With an argument it runs the one test of that name. */
int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const struct window *window);
    } tests[] = {
        {"single-elements", test_single_elements},
        {"long-accumulates", test_long_accumulates},
        {"counter-among-words", test_counter_among_words},
        {"order-on-one-word", test_order_on_one_word},
        {"many-short-accumulates", test_many_short_accumulates},
        {"locks-exclude", test_locks_exclude},
        {"writer-gets-its-turn", test_writer_gets_its_turn},
        {"spinning", test_spinning},
    };
    int count = 0;
    test_start();
    for (int index = 0; index < LENGTH_OF(tests); index++) {
        if (argc == 1 || strcmp(argv[1], tests[index].name) == 0) {
            for_each_flavor(sizeof(struct counters), tests[index].run);
            count++;
        }
    }
    CHECK(count > 0);
    return test_end();
}
