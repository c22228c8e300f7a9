/* Times MPI's common operations. It uses MPI 3.1 alone, so any implementation's mpicc builds it.
 *
 *     mpiexec -n RANKS bench [--multiple] [--sample=SECONDS] [CASE[:BYTES]...]
 *
 * --multiple asks for MPI_THREAD_MULTIPLE, which the case "threads" needs.
 * Each figure is the median of several samples, and each sample is the slowest rank's time for one operation.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KIB = 1024, MIB = KIB * KIB, GIB = KIB * MIB, SAMPLES = 9, BURST = 64, SIZE_LIMIT = 4 };

static double sample_seconds = 0.02;
static int thread_level = MPI_THREAD_SINGLE;

static int rank;
static int ranks;
static char *outgoing;
static char *incoming;
static MPI_Win window;
static MPI_Comm second_comm;

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "bench: rank %d cannot have %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Between ranks 0 and 1: there and back, which counts as two operations. */
static void latency(int bytes)
{
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender)
            MPI_Send(outgoing, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
        else if (rank < 2)
            MPI_Recv(incoming, bytes, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* From rank 0 to rank 1: a burst of messages, and one empty answer. */
static void burst(int bytes, char *slots, MPI_Comm comm)
{
    MPI_Request requests[BURST];
    if (rank == 0) {
        for (int index = 0; index < BURST; index++)
            MPI_Isend(outgoing, bytes, MPI_BYTE, 1, 0, comm, &requests[index]);
        MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, comm, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        for (int index = 0; index < BURST; index++)
            MPI_Irecv(&slots[(size_t)index * bytes], bytes, MPI_BYTE, 0, 0, comm, &requests[index]);
        MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, comm);
    }
}

static void stream(int bytes)
{
    burst(bytes, incoming, MPI_COMM_WORLD);
}

static void second_stream(int bytes)
{
    burst(bytes, &incoming[(size_t)BURST * bytes], second_comm);
}

static void open_second_comm(void)
{
    MPI_Comm_dup(MPI_COMM_WORLD, &second_comm);
}

static void close_second_comm(void)
{
    MPI_Comm_free(&second_comm);
}

static void ring(int bytes)
{
    MPI_Sendrecv(outgoing, bytes, MPI_BYTE, (rank + 1) % ranks, 0, incoming, bytes, MPI_BYTE,
                 (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void barrier(int bytes)
{
    (void)bytes;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void allreduce(int bytes)
{
    MPI_Allreduce(outgoing, incoming, bytes / (int)sizeof(double), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* The root moves on each time, so that broadcasts cannot overlap. */
static void bcast(int bytes)
{
    static int root;
    root = (root + 1) % ranks;
    MPI_Bcast(incoming, bytes, MPI_BYTE, root, MPI_COMM_WORLD);
}

/* Each rank sends this many bytes in all. */
static void alltoall(int bytes)
{
    MPI_Alltoall(outgoing, bytes / ranks, MPI_BYTE, incoming, bytes / ranks, MPI_BYTE, MPI_COMM_WORLD);
}

static void fetch_add(int bytes)
{
    (void)bytes;
    MPI_Fetch_and_op(outgoing, incoming, MPI_INT64_T, (rank + 1) % ranks, 0, MPI_SUM, window);
    MPI_Win_flush((rank + 1) % ranks, window);
}

static void open_window(void)
{
    void *counter;
    MPI_Win_allocate(sizeof(int64_t), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &window);
    MPI_Win_lock_all(0, window);
}

static void close_window(void)
{
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void comm_dup(int bytes)
{
    (void)bytes;
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_free(&copy);
}

static const struct benchmark {
    const char *name;
    void (*run)(int bytes);
    int operations; /* in one run */
    int sizes[SIZE_LIMIT];
    void (*open)(void);
    void (*close)(void);
    void (*run_beside)(int bytes); /* in a second thread, as often as `run` */
} benchmarks[] = {
    {"latency", latency, 2, .sizes = {8, KIB, 64 * KIB, 4 * MIB}},
    {"stream", stream, BURST, .sizes = {8, KIB, 64 * KIB}},
    {"ring", ring, 1, .sizes = {8 * KIB, MIB}},
    {"barrier", barrier, 1, .sizes = {0}},
    {"allreduce", allreduce, 1, .sizes = {8, 8 * KIB, MIB}},
    {"bcast", bcast, 1, .sizes = {8, MIB}},
    {"alltoall", alltoall, 1, .sizes = {32 * KIB, MIB}},
    {"fetch-add", fetch_add, 1, .sizes = {8}, open_window, close_window},
    {"comm-dup", comm_dup, 1, .sizes = {0}},
    {"threads", stream, 2 * BURST, .sizes = {8}, open_second_comm, close_second_comm, second_stream},
};

enum { BENCHMARKS = sizeof benchmarks / sizeof benchmarks[0], USUAL_SIZES = -1 };

struct choice {
    const struct benchmark *benchmark;
    long bytes; /* or USUAL_SIZES */
};

struct loop {
    void (*run)(int bytes);
    int bytes;
    long runs;
};

static void *repeat(void *argument)
{
    const struct loop loop = *(struct loop *)argument;
    for (long run = 0; run < loop.runs; run++)
        loop.run(loop.bytes);
    return NULL;
}

static double time_runs(const struct benchmark *benchmark, int bytes, long runs)
{
    struct loop first = {benchmark->run, bytes, runs};
    struct loop second = {benchmark->run_beside, bytes, runs};
    pthread_t thread;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    if (second.run)
        require(pthread_create(&thread, NULL, repeat, &second) == 0, "a second thread");
    repeat(&first);
    if (second.run)
        pthread_join(thread, NULL);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

/* A count must last long enough twice, so that one interruption cannot make the samples too short. */
static long runs_in_a_sample(const struct benchmark *benchmark, int bytes)
{
    long runs = 1;
    for (int long_enough = 0; long_enough < 2;) {
        if (time_runs(benchmark, bytes, runs) >= sample_seconds) {
            long_enough++;
        } else {
            long_enough = 0;
            runs *= 2;
        }
    }
    return runs;
}

static int compare_times(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void print_times(const struct benchmark *benchmark, int bytes)
{
    long runs = runs_in_a_sample(benchmark, bytes);
    double times[SAMPLES];
    for (int sample = 0; sample < SAMPLES; sample++)
        times[sample] = time_runs(benchmark, bytes, runs) * 1e6 / (double)(runs * benchmark->operations);
    qsort(times, SAMPLES, sizeof times[0], compare_times);
    double median = times[SAMPLES / 2];
    if (rank == 0)
        printf("%-10s %9d %11.4f %11.4f %11.4f %9.0f\n", benchmark->name, bytes, median, times[0],
               times[SAMPLES - 1], bytes / median);
}

static char *allocate_buffer(size_t bytes)
{
    char *buffer;
    bytes += sizeof(int64_t); /* fetch-add moves that much, whatever size it is given */
    MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &buffer);
    memset(buffer, 0, bytes);
    return buffer;
}

static void measure(const struct benchmark *benchmark, int bytes)
{
    outgoing = allocate_buffer(bytes);
    incoming = allocate_buffer((size_t)bytes * (benchmark->run == stream ? benchmark->operations : 1));
    if (benchmark->open)
        benchmark->open();
    print_times(benchmark, bytes);
    if (benchmark->close)
        benchmark->close();
    MPI_Free_mem(outgoing);
    MPI_Free_mem(incoming);
}

static void run_choice(struct choice choice)
{
    if (choice.bytes != USUAL_SIZES) {
        measure(choice.benchmark, (int)choice.bytes);
        return;
    }
    const int *sizes = choice.benchmark->sizes;
    for (int index = 0; index < SIZE_LIMIT && (index == 0 || sizes[index]); index++)
        measure(choice.benchmark, sizes[index]);
}

static bool can_run(const struct benchmark *benchmark)
{
    return !benchmark->run_beside || thread_level == MPI_THREAD_MULTIPLE;
}

/* A word that is wrong in any way gives no benchmark. */
static struct choice read_choice(const char *word)
{
    struct choice choice = {NULL, USUAL_SIZES};
    size_t length = strcspn(word, ":");
    if (word[length]) {
        char *end;
        choice.bytes = strtol(&word[length + 1], &end, 10);
        if (end == &word[length + 1] || *end || choice.bytes < 0 || choice.bytes > GIB)
            return choice;
    }
    for (const struct benchmark *benchmark = benchmarks; benchmark < benchmarks + BENCHMARKS; benchmark++)
        if (strncmp(word, benchmark->name, length) == 0 && !benchmark->name[length] && can_run(benchmark))
            choice.benchmark = benchmark;
    return choice;
}

static bool read_option(const char *word)
{
    if (strcmp(word, "--multiple") == 0) {
        thread_level = MPI_THREAD_MULTIPLE;
        return true;
    }
    char extra;
    return sscanf(word, "--sample=%lf%c", &sample_seconds, &extra) == 1 && sample_seconds >= 0;
}

static bool check_usage(char **cases)
{
    bool is_right = ranks >= 2;
    for (; *cases; cases++)
        is_right = is_right && read_choice(*cases).benchmark;
    if (is_right || rank != 0)
        return is_right;
    fprintf(stderr, "usage: mpiexec -n RANKS bench [--multiple] [--sample=SECONDS] [CASE[:BYTES]...]\n"
                    "with two ranks or more, 1 GiB at most, and cases from:");
    for (int index = 0; index < BENCHMARKS; index++)
        fprintf(stderr, " %s%s", benchmarks[index].name,
                can_run(&benchmarks[index]) ? "" : " (with --multiple)");
    fputc('\n', stderr);
    return false;
}

static void print_heading(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    printf("%.*s, %d ranks\n", (int)strcspn(version, "\n"), version, ranks);
    printf("%-10s %9s %11s %11s %11s %9s\n", "case", "bytes", "median us", "least us", "most us", "MB/s");
}

static void run_cases(char **cases)
{
    if (rank == 0)
        print_heading();
    for (char **word = cases; *word; word++)
        run_choice(read_choice(*word));
    for (int index = 0; !*cases && index < BENCHMARKS; index++)
        if (can_run(&benchmarks[index]))
            run_choice((struct choice){&benchmarks[index], USUAL_SIZES});
}

int main(int argc, char **argv)
{
    char **cases = &argv[argc > 0];
    while (*cases && read_option(*cases))
        cases++;
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(provided >= thread_level, "MPI_THREAD_MULTIPLE");
    bool is_right = check_usage(cases);
    if (is_right)
        run_cases(cases);
    MPI_Finalize();
    return is_right ? 0 : 2;
}
