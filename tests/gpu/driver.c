/* What Dunlin and its tests assume of the driver. The stand-in is built to pass, and a run on a real GPU
 * shows where it is wrong. A check that the documentation does not promise is made on the stand-in alone.
 *
 * run: 2
 */
#include <errno.h>
#include <pthread.h>

#include "device.h"

#define CHECK_FAILS(call) CHECK((call) != CUDA_OK)

enum { BYTES = 4 << 20 };

struct attributes {
    unsigned type;
    unsigned is_managed;
    unsigned has_ipc;
    int device;
    cuda_context context;
    cuda_address start;
    size_t size;
    unsigned long long id;
};

static cuda_context primary;
static unsigned char pattern[BYTES];

static struct attributes attributes_of(const void *address)
{
    struct attributes found = {0};
    unsigned names[] = {CUDA_POINTER_MEMORY_TYPE, CUDA_POINTER_IS_MANAGED, CUDA_POINTER_HAS_IPC,
                        CUDA_POINTER_DEVICE,      CUDA_POINTER_CONTEXT,    CUDA_POINTER_RANGE_START,
                        CUDA_POINTER_RANGE_SIZE,  CUDA_POINTER_BUFFER_ID};
    void *values[] = {&found.type,  &found.is_managed, &found.has_ipc, &found.device, (void *)&found.context,
                      &found.start, &found.size,       &found.id};
    CHECK_CUDA(cuPointerGetAttributes(LENGTH_OF(names), names, values, address_on_device(address)));
    return found;
}

static cuda_stream new_stream(unsigned flags)
{
    cuda_stream stream;
    CHECK_CUDA(cuStreamCreate(&stream, flags));
    return stream;
}

static void *use_without_context(void *memory)
{
    cuda_context context = primary;
    CHECK_CUDA(cuCtxGetCurrent(&context));
    CHECK(!context);
    CHECK_EQUAL(cuMemAlloc(&(cuda_address){0}, 1), CUDA_ERROR_INVALID_CONTEXT);
    CHECK_EQUAL(cuStreamQuery(CUDA_LEGACY_STREAM), CUDA_ERROR_INVALID_CONTEXT);
    CHECK(attributes_of(memory).context == primary);
    return NULL;
}

static void test_start_and_current_context(void)
{
    int number;
    unsigned type = CUDA_POINTER_MEMORY_TYPE;
    pthread_t thread;
    device_load();
    CHECK_CUDA(cuDriverGetVersion(&number));
    CHECK(number >= 12000);
    CHECK_EQUAL(cuDeviceGetCount(&number), CUDA_ERROR_NOT_INITIALIZED);
    CHECK_FAILS(cuPointerGetAttributes(1, &type, (void *[]){&number}, address_on_device(pattern)));
    CHECK(device_count() > 0);
    CHECK_EQUAL(attributes_of(pattern).type, 0);
    CHECK_CUDA(cuDevicePrimaryCtxGetState(0, &type, &number));
    CHECK(!number);

    primary = device_start(0);
    void *memory = device_allocate(FROM_DEVICE, 1);
    CHECK(pthread_create(&thread, NULL, use_without_context, memory) == 0 && pthread_join(thread, NULL) == 0);
    device_free(FROM_DEVICE, memory);
}

static bool host_can_read(const void *memory)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    bool can_read = write(ends[1], memory, 1) == 1;
    CHECK(can_read || errno == EFAULT);
    close(ends[0]);
    close(ends[1]);
    return can_read;
}

static void test_allocator(enum allocator allocator)
{
    char *memory = device_duplicate(allocator, pattern, BYTES);
    struct attributes found = attributes_of(memory + BYTES - 1);
    cuda_ipc_handle handle;
    CHECK_DEVICE_EQUAL(memory, pattern, BYTES);
    CHECK_EQUAL(found.type, allocator == FROM_HOST      ? 0
                            : allocator <= FROM_MANAGED ? CUDA_MEMORY_DEVICE
                                                        : CUDA_MEMORY_HOST);
    CHECK_EQUAL(found.is_managed, allocator == FROM_MANAGED);
    CHECK_EQUAL(found.has_ipc, allocator == FROM_DEVICE);
    CHECK_EQUAL(cuIpcGetMemHandle(&handle, address_on_device(memory)) == CUDA_OK, allocator == FROM_DEVICE);
    if (allocator != FROM_MANAGED)
        CHECK_EQUAL(host_can_read(memory), allocator > FROM_MANAGED);
    if (allocator != FROM_HOST) {
        CHECK(found.context == (allocator == FROM_POOL || allocator == FROM_VMM ? NULL : primary));
        CHECK(found.device == 0 && found.start == address_on_device(memory) && found.size >= BYTES);
    }
    device_free(allocator, memory);
}

static void test_reuse_and_bounds(void)
{
    void *first = device_allocate(FROM_DEVICE, BYTES);
    unsigned long long id = attributes_of(first).id;
    device_free(FROM_DEVICE, first);
    CHECK_EQUAL(attributes_of(first).type, 0);
    void *second = device_allocate(FROM_DEVICE, BYTES);
    CHECK(attributes_of(second).id != id);
    CHECK(second == first || !has_stand_in());
    CHECK_EQUAL(cuMemcpyHtoD(address_on_device(second) + 1, pattern, BYTES), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(cuMemFree(address_on_device(second) + 1), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(cuMemAlloc(&(cuda_address){0}, 0), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQUAL(cuMemAlloc(&(cuda_address){0}, (size_t)1 << 46), CUDA_OUT_OF_MEMORY);
    device_free(FROM_DEVICE, second);
}

/* Whether work that is put on `later` waits for the work on `earlier`. */
static void check_order(cuda_stream earlier, cuda_stream later, bool is_ordered)
{
    cuda_event event;
    CHECK_CUDA(cuEventCreate(&event, CUDA_EVENT_DISABLE_TIMING));
    CHECK_CUDA(cuEventQuery(event));
    atomic_uint *gate = stream_hold(earlier);
    CHECK_CUDA(cuEventRecord(event, later));
    for (int i = 0; is_ordered && i < 100; i++)
        CHECK_EQUAL(cuEventQuery(event), CUDA_NOT_READY);
    if (!is_ordered)
        CHECK_CUDA(cuEventSynchronize(event));
    stream_release(gate);
    CHECK_CUDA(cuCtxSynchronize());
    CHECK_CUDA(cuEventQuery(event));
    CHECK_CUDA(cuEventDestroy(event));
}

static void test_legacy_stream(void)
{
    cuda_stream blocking = new_stream(0);
    cuda_stream free_running = new_stream(CUDA_STREAM_NON_BLOCKING);
    check_order(CUDA_LEGACY_STREAM, NULL, true);
    check_order(CUDA_LEGACY_STREAM, blocking, true);
    check_order(blocking, CUDA_LEGACY_STREAM, true);
    check_order(CUDA_PER_THREAD_STREAM, CUDA_LEGACY_STREAM, true);
    check_order(CUDA_PER_THREAD_STREAM, blocking, false);
    check_order(CUDA_LEGACY_STREAM, free_running, false);
    check_order(free_running, CUDA_LEGACY_STREAM, false);

    atomic_uint *gate = stream_hold(blocking);
    CHECK_EQUAL(cuStreamQuery(CUDA_LEGACY_STREAM), CUDA_NOT_READY);
    stream_release(gate);
    CHECK_CUDA(cuStreamSynchronize(CUDA_LEGACY_STREAM));
    CHECK_CUDA(cuStreamQuery(blocking));
    CHECK_CUDA(cuStreamDestroy(blocking));
    CHECK_CUDA(cuStreamDestroy(free_running));
}

static atomic_int result_in_host_function = -1;

static void call_driver(void *argument)
{
    (void)argument;
    result_in_host_function = has_stand_in() ? (int)cuCtxPushCurrent(primary) : CUDA_ERROR_NOT_PERMITTED;
}

/* The host makes no call while the streams advance. */
static void test_streams_advance(void)
{
    cuda_stream first = new_stream(CUDA_STREAM_NON_BLOCKING);
    cuda_stream second = new_stream(CUDA_STREAM_NON_BLOCKING);
    atomic_uint *words = memset(device_allocate(FROM_PINNED, 8), 0, 8);
    cuda_event event;
    CHECK_CUDA(cuEventCreate(&event, CUDA_EVENT_DISABLE_TIMING));
    atomic_uint *gate = stream_hold(first);
    CHECK_CUDA(cuMemsetD32Async(address_on_device(&words[0]), 7, 1, first));
    CHECK_CUDA(cuEventRecord(event, first));
    CHECK_CUDA(cuStreamWaitEvent(second, event, 0));
    CHECK_CUDA(cuEventDestroy(event));
    CHECK_CUDA(cuLaunchHostFunc(second, call_driver, NULL));
    CHECK_CUDA(cuStreamWriteValue32(second, address_on_device(&words[1]), 9, 0));
    CHECK(words[0] == 0 && words[1] == 0 && result_in_host_function == -1);
    stream_release(gate);
    while (words[1] != 9)
        sched_yield();
    CHECK(words[0] == 7 && result_in_host_function == CUDA_ERROR_NOT_PERMITTED);
    CHECK_CUDA(cuStreamDestroy(first));
    CHECK_CUDA(cuStreamDestroy(second));
    device_free(FROM_PINNED, (void *)words);
}

static unsigned long long id_of(cuda_context context)
{
    unsigned long long id;
    CHECK_CUDA(cuCtxGetId(context, &id));
    return id;
}

static void test_ends_of_contexts(void)
{
    cuda_context own;
    CHECK_CUDA(cuCtxCreate(&own, 0, 0));
    unsigned long long id = id_of(own);
    void *memory = device_allocate(FROM_DEVICE, 1);
    void *pooled = device_allocate(FROM_POOL, 1);
    CHECK(attributes_of(memory).context == own);
    CHECK_CUDA(cuCtxDestroy(own));
    CHECK_EQUAL(id_of(NULL), id_of(primary));
    CHECK(attributes_of(memory).type == 0 && attributes_of(pooled).type == CUDA_MEMORY_DEVICE);
    device_free(FROM_POOL, pooled);
    if (has_stand_in())
        CHECK_EQUAL(cuCtxPushCurrent(own), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    CHECK_CUDA(cuCtxCreate(&own, 0, 0));
    CHECK(id_of(own) != id);
    CHECK_CUDA(cuCtxDestroy(own));

    id = id_of(primary);
    CHECK_CUDA(cuDevicePrimaryCtxReset(0));
    CHECK_FAILS(cuMemAlloc(&(cuda_address){0}, 1));
    CHECK(device_start(0) == primary && id_of(primary) != id);
}

/* Gives the neighbour's handle. */
static cuda_ipc_handle exchange_handles(void *memory)
{
    cuda_ipc_handle handle;
    CHECK_CUDA(cuIpcGetMemHandle(&handle, address_on_device(memory)));
    CHECK_FAILS(cuIpcOpenMemHandle(&(cuda_address){0}, handle, CUDA_IPC_LAZY_PEER_ACCESS));
    MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, !world_rank, 0, !world_rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    return handle;
}

static void test_ipc(void)
{
    cuda_address mapped;
    cuda_address again;
    void *memory = device_allocate(FROM_DEVICE, BYTES);
    cuda_ipc_handle handle = exchange_handles(memory);
    CHECK_CUDA(cuIpcOpenMemHandle(&mapped, handle, CUDA_IPC_LAZY_PEER_ACCESS));
    CHECK_CUDA(cuIpcOpenMemHandle(&again, handle, CUDA_IPC_LAZY_PEER_ACCESS));
    CHECK_EQUAL(again, mapped);
    CHECK_CUDA(cuIpcCloseMemHandle(again));
    CHECK(!host_can_read((void *)(uintptr_t)mapped));
    device_copy((void *)(uintptr_t)mapped, pattern, BYTES);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_DEVICE_EQUAL(memory, pattern, BYTES);

    /* Dunlin's cache closes a mapping only after its owner has freed the memory. */
    device_free(FROM_DEVICE, memory);
    memory = device_duplicate(FROM_DEVICE, pattern + 1, BYTES - 1);
    handle = exchange_handles(memory);
    if (has_stand_in())
        CHECK_EQUAL(cuIpcOpenMemHandle(&again, handle, CUDA_IPC_LAZY_PEER_ACCESS), CUDA_ERROR_ALREADY_MAPPED);
    CHECK_CUDA(cuIpcCloseMemHandle(mapped));
    CHECK_CUDA(cuIpcOpenMemHandle(&mapped, handle, CUDA_IPC_LAZY_PEER_ACCESS));
    CHECK_DEVICE_EQUAL((void *)(uintptr_t)mapped, pattern + 1, BYTES - 1);
    CHECK_CUDA(cuIpcCloseMemHandle(mapped));
    MPI_Barrier(MPI_COMM_WORLD);
    device_free(FROM_DEVICE, memory);
}

static void test_error_names(void)
{
    const char *text;
    CHECK_CUDA(cuGetErrorName(CUDA_OUT_OF_MEMORY, &text));
    CHECK(strcmp(text, "CUDA_ERROR_OUT_OF_MEMORY") == 0);
    CHECK_CUDA(cuGetErrorString(CUDA_OUT_OF_MEMORY, &text));
    CHECK(strcmp(text, "out of memory") == 0);
    CHECK(cuGetErrorString(123456, &text) == CUDA_ERROR_INVALID_VALUE && !text);
}

static bool ranks_share_a_host(void)
{
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    bool is_shared = size_of(host) == world_size;
    MPI_Comm_free(&host);
    return is_shared;
}

int main(void)
{
    uint64_t state = test_seed();
    test_start();
    for (int i = 0; i < BYTES; i++)
        pattern[i] = (unsigned char)random_next(&state);
    test_start_and_current_context();
    for (enum allocator allocator = 0; allocator < ALLOCATORS; allocator++)
        test_allocator(allocator);
    test_reuse_and_bounds();
    test_legacy_stream();
    test_streams_advance();
    test_ends_of_contexts();
    if (ranks_share_a_host())
        test_ipc();
    test_error_names();
    return test_end();
}
