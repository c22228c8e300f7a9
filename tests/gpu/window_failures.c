/* When the driver fails at either end of an operation, the origin learns why, and the window goes on working.
 *
 * run: 2 5 STAND_IN_DEVICES=2
 * run: 2 5 STAND_IN_DEVICES=2 DUNLIN_TRANSPORTS=tcp
 */
#include "windows.h"

enum { ORIGIN, TARGET, SHORT = 100, EAGER = 10000, LONG = 300000 };
enum operation { PUT, GET, ADD, FETCH_AND_ADD, OPERATIONS };

static int *buffer;

static int issue(const struct window *window, enum operation operation, int target, int count)
{
    MPI_Aint start = window->starts[target];
    if (operation == PUT)
        return MPI_Put(buffer, count, MPI_INT, target, start, count, MPI_INT, window->win);
    if (operation == GET)
        return MPI_Get(buffer, count, MPI_INT, target, start, count, MPI_INT, window->win);
    if (operation == ADD)
        return MPI_Accumulate(buffer, count, MPI_INT, target, start, count, MPI_INT, MPI_SUM, window->win);
    return MPI_Get_accumulate(buffer, count, MPI_INT, buffer + LONG, count, MPI_INT, target, start, count,
                              MPI_INT, MPI_SUM, window->win);
}

/* Returns this rank's first error. */
static int run_epoch(const struct window *window, enum synchronisation synchronisation,
                     enum operation operation, int count)
{
    int target = world_rank == ORIGIN ? TARGET : world_rank == TARGET ? ORIGIN : world_rank;
    int error = epoch_begin(window, synchronisation, target);
    if (!error && world_rank == ORIGIN)
        error = issue(window, operation, TARGET, count);
    int at_end = epoch_end(window, synchronisation, target);
    return error ? error : at_end;
}

static void check_still_works(const struct window *window, int count)
{
    static int seed;
    int *values = values_of(++seed % 1000, count);
    device_copy(buffer, values, count * sizeof(int));
    CHECK_EQUAL(run_epoch(window, FENCE, PUT, count), MPI_SUCCESS);
    device_fill(buffer, 0, count * sizeof(int));
    CHECK_EQUAL(run_epoch(window, FENCE, GET, count), MPI_SUCCESS);
    if (world_rank == ORIGIN)
        CHECK_DEVICE_EQUAL(buffer, values, count * sizeof(int));
    free(values);
}

static void test_failure(const struct window *window, int failing, enum operation operation, int count)
{
    static int turn;
    enum synchronisation synchronisation = (test_seed() + turn++ / 3 + operation) % SYNCHRONISATIONS;
    if (world_rank == failing)
        fail_copies_and_kernels(1);
    int error = run_epoch(window, synchronisation, operation, count);
    fail_copies_and_kernels(0);
    if (world_rank == ORIGIN)
        CHECK(names_the_failure(error));
    else if (world_rank != TARGET)
        CHECK_EQUAL(error, MPI_SUCCESS);
    int later = MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    if (world_rank == TARGET && failing == TARGET)
        CHECK(names_the_failure(synchronisation < LOCK ? error : later));
    check_still_works(window, count);
}

/* A long message from a GPU that has failed may still be copied by its receiver. */
static bool may_be_copied_by_peer(int failing, enum operation operation, int count)
{
    return count == LONG && operation == (failing == ORIGIN ? PUT : GET) && !getenv("DUNLIN_TRANSPORTS");
}

static void test_failures(int flavor, enum allocator allocator, int failing)
{
    static const int counts[] = {SHORT, EAGER, LONG};
    struct window window = window_open(flavor, allocator, LONG);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    for (int operation = 0; operation < OPERATIONS; operation++)
        for (int index = 0; index < LENGTH_OF(counts); index++)
            if (!may_be_copied_by_peer(failing, operation, counts[index]))
                test_failure(&window, failing, operation, counts[index]);
    window_close(&window);
}

static void test_local_completion(void)
{
    struct window window = window_open(MPI_WIN_FLAVOR_CREATE, FROM_DEVICE, SHORT);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    fail_copies_and_kernels(1);
    epoch_begin(&window, LOCK_ALL, 0);
    int next = (world_rank + 1) % world_size;
    int host[SHORT];
    MPI_Request request;
    CHECK(names_the_failure(issue(&window, ADD, world_rank, SHORT)));
    MPI_Rget(host, SHORT, MPI_INT, next, 0, SHORT, MPI_INT, window.win, &request);
    CHECK(names_the_failure(MPI_Wait(&request, MPI_STATUS_IGNORE)));
    CHECK(names_the_failure(MPI_Win_flush_local(next, window.win)));
    CHECK_EQUAL(epoch_end(&window, LOCK_ALL, 0), MPI_SUCCESS);
    fail_copies_and_kernels(0);
    window_close(&window);
}

int main(void)
{
    test_start();
    device_start(world_rank);
    buffer = device_values_of(FROM_DEVICE, 0, 2 * LONG);
    test_failures(MPI_WIN_FLAVOR_CREATE, FROM_DEVICE, TARGET);
    test_failures(MPI_WIN_FLAVOR_DYNAMIC, FROM_DEVICE, ORIGIN);
    test_failures(MPI_WIN_FLAVOR_ALLOCATE, FROM_HOST, ORIGIN);
    test_local_completion();
    return test_end();
}
