/* Threads that share a window's epoch, lock different targets, and make windows of their own.
 *
 * run: 3
 * run: 2 DUNLIN_TRANSPORTS=tcp DUNLIN_PROGRESS_THREAD=on
 */
#include <pthread.h>

#include "windows.h"

enum { THREADS = 3, TURNS = 60, BLOCK = 40000 };

struct worker {
    pthread_t thread;
    int number;
    const struct window *window;
    MPI_Comm comm;
};

static void run_workers(const struct window *window, void *(*work)(void *))
{
    struct worker workers[THREADS];
    for (int number = 0; number < THREADS; number++) {
        workers[number] = (struct worker){.number = number, .window = window};
        MPI_Comm_dup(window->comm, &workers[number].comm);
    }
    for (int number = 0; number < THREADS; number++)
        CHECK(pthread_create(&workers[number].thread, NULL, work, &workers[number]) == 0);
    for (int number = 0; number < THREADS; number++) {
        CHECK(pthread_join(workers[number].thread, NULL) == 0);
        MPI_Comm_free(&workers[number].comm);
    }
}

static void add_one(const struct window *window, int rank)
{
    static const int64_t one = 1;
    MPI_Accumulate(&one, 1, MPI_INT64_T, rank, window->starts[rank], 1, MPI_INT64_T, MPI_SUM, window->win);
}

static void check_counter(const struct window *window, int64_t expected)
{
    window_settle(window);
    CHECK_EQUAL(*(int64_t *)window->memory, expected);
    MPI_Barrier(window->comm);
}

static void *put_and_get_back(void *argument)
{
    const struct worker *worker = argument;
    const struct window *window = worker->window;
    int rank = next_rank(window);
    MPI_Aint at = window->starts[rank] + (MPI_Aint)BLOCK * (1 + worker->number);
    char *sent = test_allocate(BLOCK);
    char *fetched = test_allocate(BLOCK);
    for (int turn = 0; turn < TURNS; turn++) {
        int bytes = turn % 2 ? BLOCK : 100;
        MPI_Request request;
        memset(sent, turn + worker->number, bytes);
        add_one(window, rank);
        MPI_Put(sent, bytes, MPI_BYTE, rank, at, bytes, MPI_BYTE, window->win);
        MPI_Win_flush(rank, window->win);
        MPI_Rget(fetched, bytes, MPI_BYTE, rank, at, bytes, MPI_BYTE, window->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(memcmp(sent, fetched, bytes) == 0);
    }
    free(sent);
    free(fetched);
    return NULL;
}

static void *lock_own_target(void *argument)
{
    const struct worker *worker = argument;
    for (int turn = 0; turn < TURNS && worker->number < worker->window->size; turn++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, worker->number, 0, worker->window->win);
        add_one(worker->window, worker->number);
        MPI_Win_unlock(worker->number, worker->window->win);
    }
    return NULL;
}

static void *use_own_window(void *argument)
{
    const struct worker *worker = argument;
    struct window window = window_open_on(worker->comm, worker->window->flavor, sizeof(int64_t));
    MPI_Win_fence(0, window.win);
    add_one(&window, next_rank(&window));
    MPI_Win_fence(0, window.win);
    check_counter(&window, 1);
    window_close(&window);
    return NULL;
}

static void test_threads(const struct window *window)
{
    MPI_Win_lock_all(0, window->win);
    run_workers(window, put_and_get_back);
    MPI_Win_unlock_all(window->win);
    check_counter(window, (int64_t)THREADS * TURNS);
    run_workers(window, lock_own_target);
    check_counter(window, (int64_t)(THREADS + window->size) * TURNS);
    run_workers(window, use_own_window);
}

int main(void)
{
    test_start_threads(MPI_THREAD_MULTIPLE);
    CHECK(world_size <= THREADS);
    for_each_flavor((MPI_Aint)(1 + THREADS) * BLOCK, test_threads);
    return test_end();
}
