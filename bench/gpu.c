/* Times an operation on buffers on the first GPU, and the plain copy that bounds it. It loads NVIDIA's driver
 * itself, so any implementation's mpicc builds it without CUDA.
 *
 *     mpiexec -n 2 gpu [--small] CASE
 *
 * It prints the seconds for the operation and for the copy, each the median of several samples, after
 * checking the data. --small takes small buffers and few samples, and serves only to try the program.
 */
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MIB = 1 << 20, SAMPLES = 9, PERIOD = 1021, NON_BLOCKING = 1 };
enum place { DEVICE, PINNED, PAGEABLE };
enum extent { ONE_VALUE, LONG_VECTOR, CUBE };

/* Addresses on the device are pointers here, which the 64-bit ABIs pass just as the driver's integers. */
#define DRIVER_FUNCTIONS(X)                                                                                  \
    X(cuInit, , (unsigned flags))                                                                            \
    X(cuDeviceGet, , (int *device, int ordinal))                                                             \
    X(cuDevicePrimaryCtxRetain, , (void **context, int device))                                              \
    X(cuCtxPushCurrent, _v2, (void *context))                                                                \
    X(cuStreamCreate, , (void **stream, unsigned flags))                                                     \
    X(cuStreamSynchronize, , (void *stream))                                                                 \
    X(cuMemAlloc, _v2, (void **address, size_t bytes))                                                       \
    X(cuMemHostAlloc, , (void **address, size_t bytes, unsigned flags))                                      \
    X(cuMemcpyAsync, , (void *to, const void *from, size_t bytes, void *stream))

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration. */
#define DECLARE(name, suffix, parameters) static int(*name) parameters;
#define FIND(name, suffix, parameters) *(void **)&(name) = find(library, #name #suffix);
#define DRIVER(call) require((call) == 0, #call " failed")

DRIVER_FUNCTIONS(DECLARE)

static double sample_seconds = 0.05;
static size_t long_count = 64L * MIB / sizeof(double);
static int edge = 512;

static int rank;
static void *stream;
static size_t count; /* of the doubles in the source and in the target */
static double *source;
static double *target;
static double *pinned;
static MPI_Datatype face;

static void require(bool condition, const char *complaint)
{
    if (condition)
        return;
    fprintf(stderr, "gpu: %s\n", complaint);
    exit(1);
}

static void *find(void *library, const char *symbol)
{
    void *function = dlsym(library, symbol);
    require(function, "the driver lacks a function");
    return function;
}

static void start_cuda(void)
{
    int device;
    void *context;
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    require(library, "libcuda.so.1 does not load");
    DRIVER_FUNCTIONS(FIND)
    DRIVER(cuInit(0));
    DRIVER(cuDeviceGet(&device, 0));
    DRIVER(cuDevicePrimaryCtxRetain(&context, device));
    DRIVER(cuCtxPushCurrent(context));
    DRIVER(cuStreamCreate(&stream, NON_BLOCKING));
}

static double *allocate(enum place place)
{
    void *memory = NULL;
    if (place == DEVICE)
        DRIVER(cuMemAlloc(&memory, count * sizeof(double)));
    else if (place == PINNED)
        DRIVER(cuMemHostAlloc(&memory, count * sizeof(double), 0));
    else
        memory = malloc(count * sizeof(double));
    require(memory, "there is no memory for a buffer");
    return memory;
}

static void copy(double *to, const double *from, size_t values)
{
    DRIVER(cuMemcpyAsync(to, from, values * sizeof(double), stream));
    DRIVER(cuStreamSynchronize(stream));
}

static void copy_on_device(void)
{
    copy(target, source, count);
}

static void copy_to_pinned(void)
{
    copy(pinned, source, count);
}

static void copy_out_and_in(void)
{
    copy(pinned, source, count);
    copy(target, pinned, count);
}

static void copy_packed_face(void)
{
    copy(target, source, count / edge);
}

/* The empty answer keeps the sender from running ahead. */
static void send_one_way(int items, MPI_Datatype type)
{
    if (rank == 0) {
        MPI_Send(source, items, type, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(target, items, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}

static void send_vector(void)
{
    send_one_way((int)count, MPI_DOUBLE);
}

static void send_face(void)
{
    send_one_way(1, face);
}

static void ping_pong(void)
{
    if (rank == 0)
        MPI_Send(source, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(target, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(source, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
}

static void allreduce(void)
{
    MPI_Allreduce(source, target, (int)count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static const struct test_case {
    const char *name;
    void (*operation)(void);
    void (*bound)(void);
    enum extent extent;
    enum place target;
} cases[] = {
    {"device", send_vector, copy_on_device, LONG_VECTOR, DEVICE},
    {"pageable", send_vector, copy_to_pinned, LONG_VECTOR, PAGEABLE},
    {"pinned", send_vector, copy_to_pinned, LONG_VECTOR, PINNED},
    {"latency", ping_pong, copy_out_and_in, ONE_VALUE, DEVICE},
    {"allreduce", allreduce, copy_on_device, LONG_VECTOR, DEVICE},
    {"face", send_face, copy_packed_face, CUBE, DEVICE},
};

/* The slower rank's time. A copy has the GPU to itself, since only rank 0 makes it. */
static double time_repeats(void (*work)(void), bool takes_part, int repeats)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < repeats && takes_part; i++)
        work();
    double seconds = (MPI_Wtime() - start) / repeats;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

/* The first call sets things up. One that takes longer than all samples should is its own sample. */
static double measure(void (*work)(void), bool takes_part)
{
    double samples[SAMPLES];
    time_repeats(work, takes_part, 1);
    double once = time_repeats(work, takes_part, 1);
    if (once > SAMPLES * sample_seconds)
        return once;
    for (int i = 0; i < SAMPLES; i++)
        samples[i] = time_repeats(work, takes_part, 1 + (int)(sample_seconds / (once + 1e-6)));
    qsort(samples, SAMPLES, sizeof *samples, compare);
    return samples[SAMPLES / 2];
}

/* Never zero, and different for each owner. */
static double value_at(size_t index, int owner)
{
    return (double)(1 + index % PERIOD) + PERIOD * owner;
}

static void fill_buffers(enum place place, int owner)
{
    for (size_t i = 0; i < count; i++)
        pinned[i] = value_at(i, owner);
    copy(source, pinned, count);
    memset(place == DEVICE ? pinned : target, 0, count * sizeof(double));
    if (place == DEVICE)
        copy(target, pinned, count);
}

static double expected_at(const struct test_case *chosen, size_t index)
{
    if (chosen->operation == allreduce)
        return value_at(index, 0) + value_at(index, 1);
    bool is_received =
        chosen->operation == ping_pong || (rank == 1 && (chosen->extent != CUBE || index % edge == 0));
    return is_received ? value_at(index, !rank) : 0;
}

/* The timed calls had other data in the same buffers, so anything stale would show. */
static void check_data(const struct test_case *chosen)
{
    fill_buffers(chosen->target, rank);
    chosen->operation();
    const double *values = chosen->target == DEVICE ? pinned : target;
    if (chosen->target == DEVICE)
        copy(pinned, target, count);
    for (size_t i = 0; i < count; i++)
        require(values[i] == expected_at(chosen, i), "the data that arrived is wrong");
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The face is the one whose values all lie apart. */
static void run(const struct test_case *chosen)
{
    const size_t counts[] = {
        [ONE_VALUE] = 1, [LONG_VECTOR] = long_count, [CUBE] = (size_t)edge * edge * edge};
    count = counts[chosen->extent];
    source = allocate(DEVICE);
    target = allocate(chosen->target);
    pinned = allocate(PINNED);
    MPI_Type_vector(edge * edge, 1, edge, MPI_DOUBLE, &face);
    MPI_Type_commit(&face);
    fill_buffers(chosen->target, 2 + rank);
    double bound = measure(chosen->bound, rank == 0);
    double seconds = measure(chosen->operation, true) / (chosen->operation == ping_pong ? 2 : 1);
    check_data(chosen);
    if (rank == 0)
        printf("%s %.4e %.4e\n", chosen->name, seconds, bound);
    MPI_Type_free(&face);
}

/* Some MPIs need the context before MPI_Init. */
int main(int words, char **arguments)
{
    bool is_small = words > 1 && strcmp(arguments[1], "--small") == 0;
    const struct test_case *chosen = NULL;
    for (size_t i = 0; i < sizeof cases / sizeof *cases && words == 2 + is_small; i++)
        if (strcmp(cases[i].name, arguments[words - 1]) == 0)
            chosen = &cases[i];
    require(chosen, "usage: mpiexec -n 2 gpu [--small] device|pageable|pinned|latency|allreduce|face");
    if (is_small) {
        sample_seconds = 0;
        long_count = MIB / sizeof(double);
        edge = 32;
    }
    start_cuda();
    int ranks;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(ranks == 2, "it takes 2 ranks");
    run(chosen);
    MPI_Finalize();
    return 0;
}
