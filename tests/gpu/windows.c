/* Random puts, gets and accumulates between all kinds of memory, on every flavour of window and under every
 * synchronisation; atomics; the default stream; and how many calls of the driver all that takes.
 *
 * run: 2 5
 * run: 2 5 DUNLIN_TRANSPORTS=tcp
 */
#include "windows.h"

enum { ROUNDS = 6, MOST = 20000, INTS = SPREAD * MOST };
enum operation { PUT, GET, ADD, FETCH_AND_MAXIMIZE, OPERATIONS };

static uint64_t state;

struct round {
    enum operation operation;
    enum synchronisation synchronisation;
    int distance;
    int count;
    enum layout own;
    enum layout remote;
};

static void issue(const struct window *window, const struct round *round, int target, int *origin,
                  int *result)
{
    MPI_Datatype own = type_of(round->own, round->count);
    MPI_Datatype remote = type_of(round->remote, round->count);
    MPI_Aint start = window->starts[target];
    if (round->operation == PUT)
        MPI_Put(origin, 1, own, target, start, 1, remote, window->win);
    else if (round->operation == GET)
        MPI_Get(result, 1, own, target, start, 1, remote, window->win);
    else if (round->operation == ADD)
        MPI_Accumulate(origin, 1, own, target, start, 1, remote, MPI_SUM, window->win);
    else
        MPI_Get_accumulate(origin, 1, own, result, 1, own, target, start, 1, remote, MPI_MAX, window->win);
    MPI_Type_free(&own);
    MPI_Type_free(&remote);
}

/* A rank's window starts with the seed of its rank, its origin with that plus 1, and its result with -1. */
static void verify(const struct window *window, const struct round *round, const int *result)
{
    int target = (window->rank + round->distance) % window->size;
    int source = (window->rank + window->size - round->distance) % window->size;
    int span = SPREAD * round->count;
    int *memory = values_of(window->rank, span);
    int *fetched = values_of(-1, span);
    for (int number = 0; number < round->count; number++) {
        int own = place_of(round->own, number);
        int remote = place_of(round->remote, number);
        int given = value_of(source + 1, own);
        if (round->operation == GET || round->operation == FETCH_AND_MAXIMIZE)
            fetched[own] = value_of(target, remote);
        if (round->operation == PUT || (round->operation == FETCH_AND_MAXIMIZE && given > memory[remote]))
            memory[remote] = given;
        if (round->operation == ADD)
            memory[remote] += given;
    }
    CHECK_DEVICE_EQUAL(window->memory, memory, span * sizeof(int));
    CHECK_DEVICE_EQUAL(result, fetched, span * sizeof(int));
    free(memory);
    free(fetched);
}

static void play_round(const struct window *window)
{
    static const int counts[] = {1, 700, 9000, MOST};
    struct round round;
    round.operation = random_below(&state, OPERATIONS);
    round.synchronisation = random_below(&state, SYNCHRONISATIONS);
    round.distance = random_below(&state, 4) ? 1 % window->size : 0;
    round.count = counts[random_below(&state, LENGTH_OF(counts))];
    round.own = random_below(&state, LAYOUTS);
    round.remote = random_below(&state, 3) ? random_below(&state, LAYOUTS) : CONTIGUOUS;
    enum allocator for_origin = (random_below(&state, ALLOCATORS) + window->rank) % ALLOCATORS;
    enum allocator for_result = (random_below(&state, ALLOCATORS) + window->rank) % ALLOCATORS;
    int span = SPREAD * round.count;
    int *origin = device_values_of(for_origin, window->rank + 1, span);
    int *result = device_values_of(for_result, -1, span);
    window_fill(window, window->rank, span);
    int target = (window->rank + round.distance) % window->size;
    epoch_begin(window, round.synchronisation, target);
    issue(window, &round, target, origin, result);
    CHECK_EQUAL(epoch_end(window, round.synchronisation, target), MPI_SUCCESS);
    verify(window, &round, result);
    device_free(for_origin, origin);
    device_free(for_result, result);
}

/* Each rank adds to a counter, and to another by compare-and-swap. The host's buffers come first, so that the
 * later calls find the fast path open. */
static void test_atomics(const struct window *window)
{
    enum { ORIGIN, COMPARE, RESULT, TIMES = 3 };
    static const enum allocator allocators[] = {FROM_HOST, FROM_DEVICE, FROM_MANAGED};
    device_fill(window->memory, 0, 2 * sizeof(int));
    epoch_begin(window, LOCK_ALL, 0);
    int64_t tickets = 0;
    for (int turn = 0; turn < TIMES * LENGTH_OF(allocators); turn++) {
        int seen[] = {1, 0, -1};
        int *words = device_duplicate(allocators[turn / TIMES], seen, sizeof seen);
        MPI_Fetch_and_op(&words[ORIGIN], &words[RESULT], MPI_INT, 0, window->starts[0], MPI_SUM, window->win);
        MPI_Win_flush(0, window->win);
        device_copy(seen, words, sizeof seen);
        tickets += seen[RESULT];
        do {
            seen[COMPARE] = seen[RESULT];
            seen[ORIGIN] = seen[COMPARE] + 1;
            device_copy(words, seen, sizeof seen);
            MPI_Compare_and_swap(&words[ORIGIN], &words[COMPARE], &words[RESULT], MPI_INT, 0,
                                 window->starts[0] + (MPI_Aint)sizeof(int), window->win);
            MPI_Win_flush(0, window->win);
            device_copy(seen, words, sizeof seen);
        } while (seen[RESULT] != seen[COMPARE]);
        device_free(allocators[turn / TIMES], words);
    }
    CHECK_EQUAL(epoch_end(window, LOCK_ALL, 0), MPI_SUCCESS);
    int total = TIMES * LENGTH_OF(allocators) * window->size;
    MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_INT64_T, MPI_SUM, window->comm);
    CHECK_EQUAL(tickets, total * (total - 1) / 2);
    if (window->rank == 0)
        CHECK_DEVICE_EQUAL(window->memory, ((int[]){total, total}), 2 * sizeof(int));
}

static void test_windows(int flavor, enum allocator allocator)
{
    struct window window = window_open(flavor, allocator, INTS);
    int *model;
    int flag;
    MPI_Win_get_attr(window.win, MPI_WIN_MODEL, (void *)&model, &flag);
    CHECK(flag && *model == MPI_WIN_UNIFIED);
    for (int round = 0; round < (world_size > 2 ? ROUNDS / 2 : ROUNDS); round++)
        play_round(&window);
    test_atomics(&window);
    window_close(&window);
}

/* Pairs have holes, and no kernel adds long doubles. Every rank goes to every rank. */
static void test_unusual_elements(void)
{
    enum { COUNT = 1500 };
    struct elements {
        long double sums[COUNT];
        struct {
            double value;
            int index;
        } pairs[COUNT];
    } *host = test_allocate(sizeof *host);
    struct window window = window_open(MPI_WIN_FLAVOR_CREATE, FROM_DEVICE, sizeof *host / sizeof(int));
    device_copy(window.memory, host, sizeof *host);
    for (int i = 0; i < COUNT; i++) {
        host->sums[i] = i + 0.5;
        host->pairs[i].value = 1 + (i + world_rank) % world_size;
        host->pairs[i].index = world_rank;
    }
    struct elements *origin = device_duplicate(FROM_DEVICE, host, sizeof *host);
    MPI_Win_fence(0, window.win);
    for (int rank = 0; rank < world_size; rank++) {
        MPI_Accumulate(origin->sums, COUNT, MPI_LONG_DOUBLE, rank, 0, COUNT, MPI_LONG_DOUBLE, MPI_SUM,
                       window.win);
        MPI_Accumulate(origin->pairs, COUNT, MPI_DOUBLE_INT, rank, sizeof host->sums, COUNT, MPI_DOUBLE_INT,
                       MPI_MAXLOC, window.win);
    }
    MPI_Win_fence(0, window.win);
    device_copy(host, window.memory, sizeof *host);
    for (int i = 0; i < COUNT; i++) {
        CHECK(host->sums[i] == world_size * (i + 0.5) && host->pairs[i].value == world_size);
        CHECK_EQUAL(host->pairs[i].index, world_size - 1 - i % world_size);
    }
    device_free(FROM_DEVICE, origin);
    free(host);
    window_close(&window);
}

/* One operation reaches all kinds of memory that are attached to a dynamic window. */
static void test_mixed_attachments(void)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    int *parts[ALLOCATORS];
    MPI_Aint own[ALLOCATORS];
    MPI_Aint remote[ALLOCATORS];
    for (int kind = 0; kind < ALLOCATORS; kind++) {
        parts[kind] = device_values_of(kind, kind, 1);
        MPI_Win_attach(win, parts[kind], sizeof(int));
        MPI_Get_address(parts[kind], &own[kind]);
    }
    int next = (world_rank + 1) % world_size;
    MPI_Sendrecv(own, ALLOCATORS, MPI_AINT, (world_rank + world_size - 1) % world_size, 0, remote, ALLOCATORS,
                 MPI_AINT, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Datatype all;
    MPI_Type_create_hindexed_block(ALLOCATORS, 1, remote, MPI_INT, &all);
    MPI_Type_commit(&all);
    int *ones = values_of(1, ALLOCATORS);
    MPI_Win_fence(0, win);
    MPI_Accumulate(ones, ALLOCATORS, MPI_INT, next, 0, 1, all, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int kind = 0; kind < ALLOCATORS; kind++) {
        CHECK_DEVICE_EQUAL(parts[kind], &(int){value_of(kind, 0) + ones[kind]}, sizeof(int));
        MPI_Win_detach(win, parts[kind]);
        device_free(kind, parts[kind]);
    }
    free(ones);
    MPI_Type_free(&all);
    MPI_Win_free(&win);
}

static void test_default_stream(int flavor, enum allocator allocator)
{
    struct window window = window_open(flavor, allocator, 1);
    int *source = device_values_of(FROM_DEVICE, 7, 1);
    struct late_copy copy;
    int seen = 0;
#define AWAITS_COPY(call)                                                                                    \
    (late_copy_begin(&copy, window.memory, source, sizeof(int)), call, late_copy_end(&copy))
    AWAITS_COPY(MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win));
    AWAITS_COPY(MPI_Win_post(MPI_GROUP_EMPTY, 0, window.win));
    MPI_Win_wait(window.win);
    MPI_Win_lock(MPI_LOCK_SHARED, world_rank, 0, window.win);
    AWAITS_COPY(MPI_Win_sync(window.win));
    device_fill(window.memory, 0, sizeof(int));
    AWAITS_COPY(MPI_Get(&seen, 1, MPI_INT, world_rank, window.starts[world_rank], 1, MPI_INT, window.win));
    AWAITS_COPY(MPI_Win_unlock(world_rank, window.win));
    CHECK_EQUAL(seen, value_of(7, 0));
    MPI_Win_lock_all(0, window.win);
    AWAITS_COPY(MPI_Win_unlock_all(window.win));
    device_free(FROM_DEVICE, source);
    window_close(&window);
}

/* The copies and kernels that this rank needs, as the origin and as the target of one operation. */
static int64_t cost_of(int flavor, enum allocator allocator, struct round round)
{
    struct window window = window_open(flavor, allocator, SPREAD * round.count);
    int *origin = device_values_of(FROM_DEVICE, window.rank + 1, SPREAD * round.count);
    int *result = device_values_of(FROM_DEVICE, -1, SPREAD * round.count);
    window_fill(&window, window.rank, SPREAD * round.count);
    round.distance = 1 % window.size;
    int64_t before = copies_and_kernels();
    MPI_Win_fence(0, window.win);
    issue(&window, &round, (window.rank + 1) % window.size, origin, result);
    MPI_Win_fence(0, window.win);
    int64_t cost = copies_and_kernels() - before;
    verify(&window, &round, result);
    device_free(FROM_DEVICE, origin);
    device_free(FROM_DEVICE, result);
    window_close(&window);
    return cost;
}

static void test_costs(bool has_card)
{
    enum { ONE_SLICE = 500, CREATE = MPI_WIN_FLAVOR_CREATE };
    int length = world_size > 2 ? MOST : 270000;
    CHECK_AT_MOST(cost_of(CREATE, FROM_DEVICE, (struct round){ADD, .count = ONE_SLICE, .remote = SCATTERED}),
                  6);
    CHECK_AT_MOST(cost_of(CREATE, FROM_DEVICE, (struct round){PUT, .count = ONE_SLICE, .remote = UNEVEN}), 3);
    struct round strided = {FETCH_AND_MAXIMIZE, .count = length, .own = STRIDED, .remote = STRIDED};
    CHECK_AT_MOST(cost_of(CREATE, FROM_HOST, strided), 5);
    strided.count = MOST;
    CHECK_AT_MOST(cost_of(MPI_WIN_FLAVOR_ALLOCATE, FROM_HOST, strided), 5);
    int64_t per_message = has_card ? 0 : cost_of_exchange(length * sizeof(int));
    int64_t by_ipc = has_stand_in() ? stand_in_count(STAND_IN_IPC_BYTES) : 0;
    CHECK_AT_MOST(cost_of(CREATE, FROM_DEVICE, (struct round){PUT, .count = length}), per_message);
    CHECK_AT_MOST(cost_of(MPI_WIN_FLAVOR_DYNAMIC, FROM_DEVICE, (struct round){GET, .count = length}),
                  per_message);
    if (has_stand_in() && all_share_memory())
        CHECK_EQUAL(stand_in_count(STAND_IN_IPC_BYTES) - by_ipc, 2 * sizeof(int) * length);
}

/* The argument says that a network card takes device memory. It does only if the driver comes before MPI. */
int main(int argc, char **argv)
{
    bool has_card = argc > 1 && strcmp(argv[1], "card") == 0;
    if (has_card)
        device_count();
    test_start();
    device_start(world_rank);
    state = test_seed();
    test_windows(MPI_WIN_FLAVOR_ALLOCATE, FROM_HOST);
    test_windows(MPI_WIN_FLAVOR_SHARED, FROM_HOST);
    test_windows(MPI_WIN_FLAVOR_CREATE, FROM_DEVICE);
    test_windows(MPI_WIN_FLAVOR_DYNAMIC, FROM_DEVICE);
    for (int first = 0; first < ALLOCATORS; first += world_size)
        test_windows(random_below(&state, 2) ? MPI_WIN_FLAVOR_CREATE : MPI_WIN_FLAVOR_DYNAMIC,
                     (first + world_rank) % ALLOCATORS);
    test_unusual_elements();
    test_mixed_attachments();
    test_default_stream(MPI_WIN_FLAVOR_CREATE, FROM_DEVICE);
    test_default_stream(MPI_WIN_FLAVOR_DYNAMIC, FROM_PINNED);
    test_costs(has_card);
    return test_end();
}
