/* Locks that would deadlock if a shared request always waited behind an exclusive one, or if MPI_Win_lock_all
 * kept some ranks locked while it waited for others.
 *
 * run: 4 DUNLIN_WAKEUPS=strict
 * run: 4 DUNLIN_TRANSPORTS=tcp
 */
#include "windows.h"

enum { TURNS = 20 };

/* Long enough for another rank's request to arrive, as a rule. The tests pass either way. */
static void serve_others(const struct window *window)
{
    for (double end = MPI_Wtime() + 0.02; MPI_Wtime() < end;)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, window->comm, &(int){0}, MPI_STATUS_IGNORE);
}

static void mark(const struct window *window, int target)
{
    MPI_Put(&(char){1}, 1, MPI_CHAR, target, window->starts[target] + window->rank, 1, MPI_CHAR, window->win);
    MPI_Win_flush(target, window->win);
}

static void mark_alone(const struct window *window, int type, int target)
{
    MPI_Win_lock(type, target, 0, window->win);
    mark(window, target);
    MPI_Win_unlock(target, window->win);
}

/* Checks which ranks have marked ranks 0 and 1, given as a bit for each. */
static void check_marks(const struct window *window, int at_first, int at_second)
{
    MPI_Barrier(window->comm);
    MPI_Win_lock(MPI_LOCK_SHARED, window->rank, 0, window->win);
    int expected = window->rank == 0 ? at_first : window->rank == 1 ? at_second : 0;
    for (int rank = 0; rank < window->size; rank++)
        CHECK_EQUAL(((const char *)window->memory)[rank], expected >> rank & 1);
    MPI_Win_unlock(window->rank, window->win);
}

/* Ranks 0 and 1 each hold their own memory and want the other's, and a writer waits at each. */
static void cross(const struct window *window, bool locks_all)
{
    int rank = window->rank;
    if (rank < 2)
        locks_all ? MPI_Win_lock_all(0, window->win) : MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window->win);
    MPI_Barrier(window->comm);
    if (rank >= 2) {
        mark_alone(window, MPI_LOCK_EXCLUSIVE, rank - 2);
    } else {
        serve_others(window);
        locks_all ? mark(window, 1 - rank) : mark_alone(window, MPI_LOCK_SHARED, 1 - rank);
        locks_all ? MPI_Win_unlock_all(window->win) : MPI_Win_unlock(rank, window->win);
    }
    check_marks(window, 2 | 4, 1 | 8);
}

static void test_lock_all_crosses(const struct window *window)
{
    cross(window, true);
}

static void test_shared_locks_cross(const struct window *window)
{
    cross(window, false);
}

/* The holder waits for a message from a rank that takes the lock many times meanwhile. */
static void test_holder_waits_for_reader(const struct window *window)
{
    if (window->rank == 0)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    MPI_Barrier(window->comm);
    if (window->rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 1, window->comm, MPI_STATUS_IGNORE);
        MPI_Win_unlock(0, window->win);
    } else if (window->rank == 1) {
        serve_others(window);
        for (int turn = 0; turn < TURNS; turn++)
            mark_alone(window, MPI_LOCK_SHARED, 0);
        MPI_Send(NULL, 0, MPI_INT, 0, 1, window->comm);
    } else {
        mark_alone(window, MPI_LOCK_EXCLUSIVE, 0);
    }
    check_marks(window, 2 | 4 | 8, 0);
}

/* Rank 2 takes two exclusive locks, against the order of ranks, and rank 0 comes in between. */
static void test_lock_all_beside_two_exclusive_locks(const struct window *window)
{
    if (window->rank == 2)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window->win);
    MPI_Barrier(window->comm);
    if (window->rank == 0) {
        MPI_Win_lock_all(0, window->win);
        mark(window, 1);
        MPI_Win_unlock_all(window->win);
    } else if (window->rank == 2) {
        serve_others(window);
        mark_alone(window, MPI_LOCK_EXCLUSIVE, 0);
        MPI_Win_unlock(1, window->win);
    }
    check_marks(window, 4, 1);
}

static void on_four_ranks(int flavor, void (*test)(const struct window *))
{
    struct window window = window_open(flavor, world_size);
    if (window.size == 4)
        test(&window);
    window_close(&window);
}

int main(void)
{
    test_start();
    for (int index = 0; index < LENGTH_OF(flavors); index++) {
        on_four_ranks(flavors[index], test_lock_all_crosses);
        on_four_ranks(flavors[index], test_shared_locks_cross);
        on_four_ranks(flavors[index], test_holder_waits_for_reader);
    }
    on_four_ranks(MPI_WIN_FLAVOR_SHARED, test_lock_all_beside_two_exclusive_locks);
    return test_end();
}
