/* Operations that complete while their target computes, the progress thread, and floods.
 *
 * run: 2
 * run: 2 DUNLIN_PROGRESS_THREAD=on
 * run: 2 DUNLIN_PROGRESS_THREAD=on DUNLIN_TRANSPORTS=tcp
 */
#include <dirent.h>
#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

#include "windows.h"

enum { COUNT = 100000, FLOOD_BYTES = 4096, FLOOD_COUNT = 16384 };

static bool has_progress_thread;

static bool is_direct(const struct window *window)
{
    MPI_Aint size;
    int unit;
    void *base;
    struct window probe = window_open(MPI_WIN_FLAVOR_ALLOCATE, 1);
    MPI_Win_shared_query(probe.win, next_rank(&probe), &size, &unit, &base);
    window_close(&probe);
    return size > 0 && (window->flavor == MPI_WIN_FLAVOR_ALLOCATE || window->flavor == MPI_WIN_FLAVOR_SHARED);
}

/* The program's own synchronisation is what is being tested, so ThreadSanitizer need not judge it. */
__attribute__((no_sanitize("thread"))) static void compute_until_set(const volatile int *flag)
{
    while (!*flag)
        sched_yield();
}

static void test_target_computes(const struct window *window)
{
    static int values[COUNT];
    static int fetched[COUNT];
    const int *memory = window->memory;
    if (window->size == 1 || !(has_progress_thread || is_direct(window)))
        return;
    for (int index = 0; index < COUNT; index++)
        values[index] = index + 1;
    if (window->rank == 0) {
        MPI_Aint start = window->starts[1];
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window->win);
        MPI_Put(values, COUNT, MPI_INT, 1, start, COUNT, MPI_INT, window->win);
        MPI_Win_flush(1, window->win);
        MPI_Get_accumulate(values, COUNT, MPI_INT, fetched, COUNT, MPI_INT, 1, start, COUNT, MPI_INT, MPI_SUM,
                           window->win);
        MPI_Win_unlock(1, window->win);
        CHECK(memcmp(values, fetched, sizeof values) == 0);
        MPI_Win_lock_all(0, window->win);
        MPI_Put(values, 1, MPI_INT, 1, start + sizeof values, 1, MPI_INT, window->win);
        MPI_Win_unlock_all(window->win);
    } else {
        compute_until_set(&memory[COUNT]);
        MPI_Win_sync(window->win);
        for (int index = 0; index < COUNT; index++)
            CHECK_EQUAL(memory[index], 2 * values[index]);
    }
}

static int count_threads_named(const char *wanted)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (const struct dirent *task; (task = readdir(tasks));) {
        char text[300];
        snprintf(text, sizeof text, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = task->d_name[0] == '.' ? NULL : fopen(text, "r");
        if (!file)
            continue;
        count += fgets(text, sizeof text, file) && strcmp(text, wanted) == 0;
        fclose(file);
    }
    closedir(tasks);
    return count;
}

/* A signal that the program blocks stays pending, unless another thread takes it and so ends the process. */
static void test_thread_lifetime(void)
{
    struct window first = window_open(MPI_WIN_FLAVOR_CREATE, 1);
    struct window second = window_open(MPI_WIN_FLAVOR_DYNAMIC, 1);
    window_close(&first);
    CHECK_EQUAL(count_threads_named("dunlin-progress\n"), has_progress_thread);

    sigset_t signals;
    int taken;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    kill(getpid(), SIGUSR1);
    CHECK(sigwait(&signals, &taken) == 0 && taken == SIGUSR1);

    window_close(&second);
    while (count_threads_named("dunlin-progress\n") >
           0) /* the kernel lists a thread until just after its join */
        sched_yield();
}

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* 64 MiB of accumulates with no flush between them. A sanitizer's allocator keeps what is freed. */
static void test_flood_takes_little_memory(void)
{
    static int ones[FLOOD_BYTES / sizeof(int)] = {1};
    struct window window = window_open(MPI_WIN_FLAVOR_CREATE, sizeof ones);
    long before = peak_kib();
    MPI_Win_fence(0, window.win);
    for (int turn = 0; turn < FLOOD_COUNT; turn++)
        MPI_Accumulate(ones, LENGTH_OF(ones), MPI_INT, next_rank(&window), 0, LENGTH_OF(ones), MPI_INT,
                       MPI_SUM, window.win);
    MPI_Win_fence(0, window.win);
    CHECK_EQUAL(*(int *)window.memory, FLOOD_COUNT);
    CHECK(peak_kib() - before < 16 * 1024L || dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes"));
    window_close(&window);
}

int main(void)
{
    test_start();
    has_progress_thread = getenv("DUNLIN_PROGRESS_THREAD") != NULL;
    test_flood_takes_little_memory();
    for_each_flavor((COUNT + 1) * sizeof(int), test_target_computes);
    test_thread_lifetime();

    /* A window that is never freed does not keep the process from ending. */
    MPI_Win forgotten;
    MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &forgotten);
    return test_end();
}
