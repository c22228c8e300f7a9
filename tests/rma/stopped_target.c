/* stopped_target [atomics]: the other ranks access rank 0 while it is stopped, threads and all, so that only
 * a network card can serve them. They put and get, and with the argument also lock and accumulate.
 *
 * A child of rank 0 stops it, says so in its window, and lets it go on when the others have said there that
 * they are done. So the program measures no time, and hangs if anything needs the target.
 */
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "windows.h"

enum { MOST_RANKS = 4, COUNT = 40000, BLOCKS = 8, TURNS = 5 };

struct exposed {
    int64_t tickets;
    int64_t protected;
    double sums[BLOCKS];
    int small_tickets;
    char is_stopped;
    char is_done[MOST_RANKS];
    int lanes[MOST_RANKS][COUNT];
};

#define AT(field) 0, window->starts[0] + (MPI_Aint)offsetof(struct exposed, field)

static bool has_atomics;

static void put_and_get(const struct window *window, int round)
{
    static int values[COUNT];
    static int fetched[COUNT];
    MPI_Datatype blocks;
    MPI_Request request;
    MPI_Type_vector(BLOCKS, 3, 5, MPI_INT, &blocks);
    MPI_Type_commit(&blocks);
    for (int index = 0; index < COUNT; index++)
        values[index] = index + round + window->rank;
    for (int count = 1; count <= COUNT; count *= 200) {
        MPI_Put(values, count, MPI_INT, AT(lanes[window->rank]), count, MPI_INT, window->win);
        MPI_Win_flush(0, window->win);
        MPI_Rget(fetched, count, MPI_INT, AT(lanes[window->rank]), count, MPI_INT, window->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(memcmp(values, fetched, count * sizeof *values) == 0);
    }
    MPI_Put(values + 1, 1, blocks, AT(lanes[window->rank]), 1, blocks, window->win);
    MPI_Win_flush(0, window->win);
    MPI_Get(fetched, 1, blocks, AT(lanes[window->rank]), 1, blocks, window->win);
    MPI_Win_flush_local(0, window->win);
    for (int index = 0; index < 5 * BLOCKS; index++)
        CHECK_EQUAL(fetched[index], values[index + (index % 5 < 3)]);
    MPI_Type_free(&blocks);
}

static void lock_and_accumulate(const struct window *window)
{
    static const double ones[BLOCKS] = {1, 1, 1, 1, 1, 1, 1, 1};
    int64_t value;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
    MPI_Get(&value, 1, MPI_INT64_T, AT(protected), 1, MPI_INT64_T, window->win);
    MPI_Win_flush(0, window->win);
    value++;
    MPI_Put(&value, 1, MPI_INT64_T, AT(protected), 1, MPI_INT64_T, window->win);
    MPI_Win_unlock(0, window->win);

    int64_t ticket;
    int64_t found;
    int small_ticket;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    MPI_Fetch_and_op(&(int64_t){1}, &ticket, MPI_INT64_T, AT(tickets), MPI_SUM, window->win);
    MPI_Compare_and_swap(&(int64_t){-1}, &(int64_t){-1}, &found, MPI_INT64_T, AT(tickets), window->win);
    MPI_Fetch_and_op(&(int){1}, &small_ticket, MPI_INT, AT(small_tickets), MPI_SUM, window->win);
    MPI_Accumulate(ones, BLOCKS, MPI_DOUBLE, AT(sums), BLOCKS, MPI_DOUBLE, MPI_SUM, window->win);
    MPI_Win_unlock(0, window->win);
    CHECK(found > ticket);
}

static void access_target(const struct window *window, int round)
{
    MPI_Win_lock(MPI_LOCK_SHARED, 0, has_atomics ? 0 : MPI_MODE_NOCHECK, window->win);
    for (char is_stopped = round == 0; !is_stopped; MPI_Win_flush(0, window->win))
        MPI_Get(&is_stopped, 1, MPI_CHAR, AT(is_stopped), 1, MPI_CHAR, window->win);
    put_and_get(window, round);
    MPI_Win_unlock(0, window->win);
    for (int turn = 0; turn < TURNS && has_atomics; turn++)
        lock_and_accumulate(window);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, has_atomics ? 0 : MPI_MODE_NOCHECK, window->win);
    MPI_Put(&(char){(char)round}, 1, MPI_CHAR, AT(is_done[window->rank]), 1, MPI_CHAR, window->win);
    MPI_Win_unlock(0, window->win);
}

static bool is_stopped(int status_file)
{
    char status[512] = "";
    CHECK(pread(status_file, status, sizeof status - 1, 0) > 0);
    return strstr(status, ") T ");
}

static bool are_all_done(int memory, const struct exposed *exposed)
{
    char is_done[MOST_RANKS];
    CHECK(pread(memory, is_done, sizeof is_done, (off_t)(uintptr_t)exposed->is_done) == sizeof is_done);
    return !memchr(is_done + 1, false, world_size - 1);
}

/* The parent opens its own files, which the child might not be allowed to. */
static void stop_until_all_are_done(const struct exposed *exposed)
{
    int status_file = open("/proc/self/stat", O_RDONLY);
    int memory = open("/proc/self/mem", O_RDWR);
    pid_t parent = getpid();
    pid_t child = fork();
    CHECK(status_file >= 0 && memory >= 0 && child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        kill(parent, SIGSTOP);
        while (!is_stopped(status_file))
            usleep(1000);
        CHECK(pwrite(memory, &(char){true}, 1, (off_t)(uintptr_t)&exposed->is_stopped) == 1);
        while (!are_all_done(memory, exposed))
            usleep(1000);
        kill(parent, SIGCONT);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    close(status_file);
    close(memory);
}

static void check_totals(const struct exposed *exposed)
{
    int total = has_atomics ? 2 * TURNS * (world_size - 1) : 0;
    CHECK(exposed->tickets == total && exposed->protected == total && exposed->small_tickets == total);
    CHECK(exposed->sums[0] == total && exposed->sums[BLOCKS - 1] == total);
    for (int rank = 1; rank < world_size; rank++)
        CHECK_EQUAL(exposed->lanes[rank][COUNT - 1], COUNT + rank);
}

/* A rank that has left a barrier may still owe the others a message of it. */
static void await_origins(const struct window *window)
{
    if (window->rank > 0)
        MPI_Send(NULL, 0, MPI_INT, 0, 0, window->comm);
    for (int rank = 1; rank < window->size && window->rank == 0; rank++)
        MPI_Recv(NULL, 0, MPI_INT, rank, 0, window->comm, MPI_STATUS_IGNORE);
}

/* The first round makes contact. A dynamic window's keys change after it. */
static void test_flavor(int flavor)
{
    struct window window = window_open(flavor, sizeof(struct exposed));
    for (int round = 0; round < 2; round++) {
        await_origins(&window);
        if (window.rank > 0)
            access_target(&window, round);
        else if (round == 1)
            stop_until_all_are_done(window.memory);
        MPI_Barrier(window.comm);
        if (flavor == MPI_WIN_FLAVOR_DYNAMIC) {
            MPI_Win_detach(window.win, window.memory);
            MPI_Win_attach(window.win, window.memory, sizeof(struct exposed));
        }
        MPI_Barrier(window.comm);
    }
    if (window.rank == 0)
        check_totals(window.memory);
    window_close(&window);
}

int main(int argc, char **argv)
{
    test_start();
    CHECK(world_size <= MOST_RANKS);
    has_atomics = argc > 1 && strcmp(argv[1], "atomics") == 0;
    test_flavor(MPI_WIN_FLAVOR_ALLOCATE);
    test_flavor(MPI_WIN_FLAVOR_CREATE);
    test_flavor(MPI_WIN_FLAVOR_DYNAMIC);
    return test_end();
}
