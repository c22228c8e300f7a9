/* Dunlin beside the rest of what a program does with CUDA: it runs far ahead of a stream, captures graphs,
 * changes and resets devices, and has kernels that fail. An argument names one case.
 *
 * run: 2
 */
#include <pthread.h>

#include "buffers.h"
#include "stream_comm.h"

enum { LONG = 50000, MEBIBYTE = 1 << 20, IDLE_LIMIT = 64 * MEBIBYTE };

static int other;

static int swap(const int *sent, int *received, int count)
{
    return MPI_Sendrecv(sent, count, MPI_INT, other, 0, received, count, MPI_INT, other, 0, MPI_COMM_WORLD,
                        MPI_STATUS_IGNORE);
}

static bool says(int code, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    return class_of(code) == MPI_ERR_OTHER && strstr(text, words);
}

static void reset_device(void)
{
    CHECK_CUDA(cuDevicePrimaryCtxReset(0));
    device_start(0);
}

static void reset_after_a_wait(void)
{
    struct stream_comm on = stream_comm_open(MPI_COMM_WORLD);
    int *number = ints_of(FROM_DEVICE, 1, 1);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, number, 1, MPI_INT, MPI_SUM, on.comm);
    CHECK_CUDA(cuStreamSynchronize(on.stream));
    CHECK_INTS(number, 1, 2);
    CHECK_CUDA(cuDevicePrimaryCtxReset(0));
    stream_comm_free(&on);
    device_start(0);
}

/* The first message leaves Dunlin with a stream, pinned buffers and a mapping, which all go with the context.
 */
static void reset_before_a_message(int count)
{
    int *numbers = ints_of(FROM_DEVICE, count, 0);
    MPI_Request request;
    if (world_rank == 1) {
        MPI_Send(numbers, count, MPI_INT, other, 0, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Send(numbers, count, MPI_INT, other, 0, MPI_COMM_WORLD);
        return;
    }
    CHECK_ERROR(MPI_Recv(numbers, count, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Irecv(numbers, count, MPI_INT, other, 0, MPI_COMM_WORLD, &request);
    reset_device();
    int64_t waits = has_stand_in() ? stand_in_calls("cuStreamSynchronize") : 0;
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(says(MPI_Wait(&request, MPI_STATUS_IGNORE), "has been destroyed"));
    CHECK(!has_stand_in() || stand_in_calls("cuStreamSynchronize") == waits);
}

static void reset_before_messages(void)
{
    reset_before_a_message(LONG);
    reset_before_a_message(1);
}

/* The probe makes sure that this thread, which has a context, is the one that takes the long message. */
static void receive_on_the_host_while_a_stream_waits(void)
{
    static int received[LONG];
    struct stream_comm on = stream_comm_open(MPI_COMM_WORLD);
    int *numbers = ints_of(FROM_DEVICE, LONG, 1 + world_rank);
    if (world_rank == 0) {
        MPI_Send(numbers, LONG, MPI_INT, other, 0, on.comm);
        MPI_Send(numbers, 1, MPI_INT, other, 1, on.comm);
    } else {
        if (has_stand_in())
            stand_in_share_queue(true);
        MPIX_Recv_enqueue(numbers, 1, MPI_INT, other, 1, on.comm, MPI_STATUS_IGNORE);
        MPI_Probe(other, 0, on.comm, MPI_STATUS_IGNORE);
        MPI_Recv(received, LONG, MPI_INT, other, 0, on.comm, MPI_STATUS_IGNORE);
        CHECK_CUDA(cuStreamSynchronize(on.stream));
        CHECK_INTS(received, LONG, 1);
        if (has_stand_in())
            stand_in_share_queue(false);
    }
    stream_comm_close(&on);
    device_free(FROM_DEVICE, numbers);
}

static void fill_on_the_default_stream(int *number)
{
    CHECK_CUDA(cuMemsetD32Async(address_on_device(number), 1 + world_rank, 1, CUDA_LEGACY_STREAM));
}

static void fill_from_another_device(void)
{
    for (enum allocator allocator = FROM_MANAGED; allocator <= FROM_PINNED; allocator++) {
        int *sent = ints_of(allocator, 1, 0);
        int received;
        device_start(1);
        fill_on_the_default_stream(sent);
        CHECK_ERROR(swap(sent, &received, 1), MPI_SUCCESS);
        CHECK_EQUAL(received, 1 + other);
        device_start(0);
        device_free(allocator, sent);
    }
}

static void join_two_devices(void)
{
    int *numbers[2];
    MPI_Aint addresses[2];
    int received[2];
    MPI_Datatype joined;
    for (int device = 1; device >= 0; device--) {
        device_start(device);
        numbers[device] = ints_of(FROM_DEVICE, 1, 0);
        fill_on_the_default_stream(numbers[device]);
        MPI_Get_address(numbers[device], &addresses[device]);
    }
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &joined);
    MPI_Type_commit(&joined);
    MPI_Sendrecv(MPI_BOTTOM, 1, joined, other, 0, received, 2, MPI_INT, other, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_INTS(received, 2, 1 + other);
    MPI_Type_free(&joined);
}

static int64_t pinned_bytes(void)
{
    return has_stand_in() ? stand_in_count(STAND_IN_PINNED_BYTES) : 0;
}

static void run_ahead_of_a_stream(void)
{
    enum { ROUNDS = 10, COUNT = MEBIBYTE / sizeof(int) };
    struct stream_comm on = stream_comm_open(MPI_COMM_WORLD);
    int *vectors[] = {ints_of(FROM_DEVICE, COUNT, 1), ints_of(FROM_DEVICE, COUNT, 0)};
    int64_t before = pinned_bytes();
    atomic_uint *gate = stream_hold(on.stream);
    for (int round = 0; round < ROUNDS; round++)
        MPIX_Allreduce_enqueue(vectors[round % 2], vectors[1 - round % 2], COUNT, MPI_INT, MPI_SUM, on.comm);
    CHECK_AT_MOST(pinned_bytes() - before, 3L * MEBIBYTE);
    stream_release(gate);
    stream_comm_close(&on);
    CHECK_INTS(vectors[0], COUNT, 1 << ROUNDS);
    device_free(FROM_DEVICE, vectors[0]);
    device_free(FROM_DEVICE, vectors[1]);
}

/* No data comes for the receives, so their memory is never touched. */
static void free_what_a_burst_pinned(void)
{
    struct stream_comm on = stream_comm_open(MPI_COMM_WORLD);
    void *memory = device_allocate(FROM_DEVICE, IDLE_LIMIT / 2);
    MPI_Request requests[4];
    int64_t before = pinned_bytes();
    for (int i = 0; i < LENGTH_OF(requests); i++)
        MPIX_Irecv_enqueue(memory, IDLE_LIMIT / 2, MPI_BYTE, MPI_PROC_NULL, 0, on.comm, &requests[i]);
    MPI_Waitall(LENGTH_OF(requests), requests, MPI_STATUSES_IGNORE);
    CHECK_CUDA(cuStreamSynchronize(on.stream));
    MPIX_Send_enqueue(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, on.comm);
    CHECK_AT_MOST(pinned_bytes() - before, IDLE_LIMIT + MEBIBYTE);
    stream_comm_close(&on);
    device_free(FROM_DEVICE, memory);
}

static pthread_barrier_t capture_steps;

static void *capture(void *flags)
{
    cuda_stream stream;
    cuda_graph graph;
    device_start(0);
    CHECK_CUDA(cuStreamCreate(&stream, *(unsigned *)flags));
    CHECK_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    pthread_barrier_wait(&capture_steps);
    pthread_barrier_wait(&capture_steps);
    CHECK_CUDA(cuStreamEndCapture(stream, &graph));
    CHECK_CUDA(cuGraphDestroy(graph));
    CHECK_CUDA(cuStreamDestroy(stream));
    return NULL;
}

static int swap_during_a_capture(unsigned flags, const int *sent, int *received)
{
    pthread_t thread;
    CHECK_EQUAL(pthread_barrier_init(&capture_steps, NULL, 2), 0);
    CHECK_EQUAL(pthread_create(&thread, NULL, capture, &flags), 0);
    pthread_barrier_wait(&capture_steps);
    int error = swap(sent, received, LONG);
    pthread_barrier_wait(&capture_steps);
    CHECK_EQUAL(pthread_join(thread, NULL), 0);
    pthread_barrier_destroy(&capture_steps);
    return error;
}

/* In a new context, Dunlin has to allocate all that it needs. */
static void capture_in_another_thread(void)
{
    reset_device();
    int *sent = ints_of(FROM_POOL, LONG, world_rank);
    int *received = ints_of(FROM_DEVICE, LONG, -1);
    unsigned mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    CHECK_ERROR(swap_during_a_capture(CUDA_STREAM_NON_BLOCKING, sent, received), MPI_SUCCESS);
    CHECK_INTS(received, LONG, other);
    CHECK(says(swap_during_a_capture(0, sent, received), "cudaStreamNonBlocking"));
    CHECK_CUDA(cuThreadExchangeStreamCaptureMode(&mode));
    CHECK_EQUAL(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

/* The memory is freed before the work on it runs. The stand-in prints that, so test_stand_in.py runs this
 * case. */
static void go_on_after_a_fault(void)
{
    cuda_stream stream;
    int *on_device = ints_of(FROM_DEVICE, 1, 0);
    int *gone = ints_of(FROM_POOL, 1, 0);
    int received;
    CHECK_CUDA(cuStreamCreate(&stream, CUDA_STREAM_NON_BLOCKING));
    CHECK_CUDA(cuMemsetD32Async(address_on_device(gone), 0, 1, stream));
    device_free(FROM_POOL, gone);
    CHECK_EQUAL(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK(says(swap(on_device, &received, 1), "CUDA_ERROR_ILLEGAL_ADDRESS"));
    CHECK(
        says(MPI_Allreduce(MPI_IN_PLACE, on_device, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD), "ILLEGAL_ADDRESS"));
    CHECK_ERROR(swap(&world_rank, &received, 1), MPI_SUCCESS);
    CHECK_EQUAL(received, other);
}

#define CASE(function)                                                                                       \
    {                                                                                                        \
#function, function                                                                                  \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(reset_after_a_wait),
                 CASE(reset_before_messages),
                 CASE(receive_on_the_host_while_a_stream_waits),
                 CASE(fill_from_another_device),
                 CASE(join_two_devices),
                 CASE(run_ahead_of_a_stream),
                 CASE(free_what_a_burst_pinned),
                 CASE(capture_in_another_thread),
                 CASE(go_on_after_a_fault)};
    test_start_threads(MPI_THREAD_FUNNELED);
    test_return_errors();
    other = 1 - world_rank;
    device_start(0);
    for (int i = 0; i < LENGTH_OF(cases); i++) {
        if (argc < 2 ? cases[i].run != go_on_after_a_fault : strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return test_end();
}
