/* Times MPI's common operations. It uses MPI 3.1 alone, so any implementation's mpicc builds it.
 *
 *     mpiexec -n RANKS bench [CASE...]
 *
 * Each figure is the median of several samples, and each sample is the slowest rank's time for one operation.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KIB = 1024, MIB = KIB * KIB, LARGEST = 4 * MIB, SAMPLES = 9, BURST = 64, SIZE_LIMIT = 4 };

static const double sample_seconds = 0.02;

static int rank;
static int ranks;
static char *outgoing;
static char *incoming;
static MPI_Win window;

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
static void stream(int bytes)
{
    MPI_Request requests[BURST];
    if (rank == 0) {
        for (int index = 0; index < BURST; index++)
            MPI_Isend(outgoing, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[index]);
        MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        for (int index = 0; index < BURST; index++)
            MPI_Irecv(&incoming[index * bytes], bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[index]);
        MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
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
} benchmarks[] = {
    {"latency", latency, 2, {8, KIB, 64 * KIB, LARGEST}},
    {"stream", stream, BURST, {8, KIB, LARGEST / BURST}},
    {"ring", ring, 1, {8 * KIB, MIB}},
    {"barrier", barrier, 1, {0}},
    {"allreduce", allreduce, 1, {8, 8 * KIB, MIB}},
    {"bcast", bcast, 1, {8, MIB}},
    {"alltoall", alltoall, 1, {32 * KIB, MIB}},
    {"fetch-add", fetch_add, 1, {8}},
    {"comm-dup", comm_dup, 1, {0}},
};

enum { BENCHMARKS = sizeof benchmarks / sizeof benchmarks[0] };

static double time_runs(const struct benchmark *benchmark, int bytes, long runs)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (long run = 0; run < runs; run++)
        benchmark->run(bytes);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static int compare_times(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void measure(const struct benchmark *benchmark, int bytes)
{
    long runs = 1;
    time_runs(benchmark, bytes, runs); /* the first run connects and touches memory */
    while (time_runs(benchmark, bytes, runs) < sample_seconds)
        runs *= 2;
    double times[SAMPLES];
    for (int sample = 0; sample < SAMPLES; sample++)
        times[sample] = time_runs(benchmark, bytes, runs) * 1e6 / (double)(runs * benchmark->operations);
    qsort(times, SAMPLES, sizeof times[0], compare_times);
    double median = times[SAMPLES / 2];
    if (rank == 0)
        printf("%-10s %9d %11.3f %11.3f %11.3f %9.0f\n", benchmark->name, bytes, median, times[0],
               times[SAMPLES - 1], bytes / median);
}

static void run_benchmark(const struct benchmark *benchmark)
{
    for (int index = 0; index < SIZE_LIMIT && (index == 0 || benchmark->sizes[index]); index++)
        measure(benchmark, benchmark->sizes[index]);
}

static const struct benchmark *find_benchmark(const char *name)
{
    for (int index = 0; index < BENCHMARKS; index++)
        if (strcmp(name, benchmarks[index].name) == 0)
            return &benchmarks[index];
    return NULL;
}

static bool check_usage(int argc, char **argv)
{
    bool is_right = ranks >= 2;
    for (int index = 1; index < argc; index++)
        is_right = is_right && find_benchmark(argv[index]);
    if (is_right || rank != 0)
        return is_right;
    fprintf(stderr, "usage: mpiexec -n RANKS bench [CASE...], with two ranks or more and cases from:");
    for (int index = 0; index < BENCHMARKS; index++)
        fprintf(stderr, " %s", benchmarks[index].name);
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

static char *allocate_buffer(void)
{
    char *buffer;
    MPI_Alloc_mem(LARGEST, MPI_INFO_NULL, &buffer);
    return memset(buffer, 0, LARGEST);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (!check_usage(argc, argv)) {
        MPI_Finalize();
        return 2;
    }
    outgoing = allocate_buffer();
    incoming = allocate_buffer();
    void *counter;
    MPI_Win_allocate(sizeof(int64_t), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &window);
    MPI_Win_lock_all(0, window);
    if (rank == 0)
        print_heading();
    for (int index = 0; index < (argc > 1 ? argc - 1 : BENCHMARKS); index++)
        run_benchmark(argc > 1 ? find_benchmark(argv[index + 1]) : &benchmarks[index]);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Free_mem(outgoing);
    MPI_Free_mem(incoming);
    MPI_Finalize();
    return 0;
}
