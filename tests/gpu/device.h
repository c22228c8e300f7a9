/* CUDA for the test programs, on a real GPU or on the stand-in.
 *
 * device_load finds the driver with dlopen. Its functions can then be called by their names in cuda.h. The
 * stand_in_ functions of stand_in/controls.h are NULL on a real GPU, so ask has_stand_in first.
 */
#pragma once

#include <dlfcn.h>
#include <malloc.h>
#include <stdatomic.h>

#include "check.h"
#include "cuda_api.h"
#include "stand_in/controls.h"

#define CHECK_CUDA(call) check_equal((call), CUDA_OK, #call, __FILE__, __LINE__)

/* NOLINTBEGIN(bugprone-macro-parentheses, readability-redundant-declaration) */
#define DECLARE_CALL(name, suffix, parameters) static cuda_result(*name) parameters;
#define DECLARE_CONTROL(type, name, parameters) static type(*name) parameters;
ALL_CUDA_FUNCTIONS(DECLARE_CALL)
STAND_IN_FUNCTIONS(DECLARE_CONTROL)
/* NOLINTEND(bugprone-macro-parentheses, readability-redundant-declaration) */

#define FIND_CALL(name, suffix, parameters) *(void **)&name = dlsym(driver, #name #suffix);
#define FIND_CONTROL(type, name, parameters) *(void **)&name = dlsym(driver, #name);

static inline void device_load(void)
{
    void *driver = dlopen(CUDA_LIBRARY, RTLD_LAZY);
    if (!driver)
        fprintf(stderr, "%s\n", dlerror());
    CHECK(driver);
    /* The tests free and allocate many long arrays, whose pages are slow to fault in again. */
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    ALL_CUDA_FUNCTIONS(FIND_CALL)
    STAND_IN_FUNCTIONS(FIND_CONTROL)
}

static inline bool has_stand_in(void)
{
    return stand_in_calls;
}

/* Whether all ranks talk through shared memory, and so pass long messages by IPC. It is collective. */
static inline bool all_share_memory(void)
{
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    bool is_whole = size_of(host) == world_size;
    MPI_Comm_free(&host);
    return is_whole && !getenv("DUNLIN_TRANSPORTS");
}

/* Starts CUDA if need be. */
static inline int device_count(void)
{
    int count = 0;
    if (!cuInit)
        device_load();
    CHECK_CUDA(cuInit(0));
    CHECK_CUDA(cuDeviceGetCount(&count));
    return count;
}

/* Makes a primary context current in this thread, as cudaSetDevice does. The numbers wrap around. */
static inline cuda_context device_start(int number)
{
    int device;
    cuda_context context;
    int count = device_count();
    CHECK_CUDA(cuDeviceGet(&device, number % count));
    CHECK_CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CHECK_CUDA(cuCtxSetCurrent(context));
    return context;
}

static inline cuda_address address_on_device(const void *memory)
{
    return (uintptr_t)memory;
}

/* Memory */

/* The host must not touch the first three. */
enum allocator {
    FROM_DEVICE,
    FROM_POOL,
    FROM_VMM,
    FROM_MANAGED,
    FROM_PINNED,
    FROM_REGISTERED,
    FROM_HOST,
    ALLOCATORS
};

static inline const char *allocator_name(enum allocator allocator)
{
    static const char *const names[] = {
        "cuMemAlloc",     "cuMemAllocAsync",   "cuMemCreate", "cuMemAllocManaged",
        "cuMemHostAlloc", "cuMemHostRegister", "malloc"};
    return names[allocator];
}

/* In physical pieces of the least size, as PyTorch's expandable segments are. */
static inline cuda_address allocate_virtual(size_t bytes)
{
    cuda_allocation_properties properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                             .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    cuda_address address;
    size_t piece;
    CHECK_CUDA(cuCtxGetDevice(&properties.location.id));
    CHECK_CUDA(cuMemGetAllocationGranularity(&piece, &properties, 0));
    bytes = (bytes + piece - 1) / piece * piece;
    CHECK_CUDA(cuMemAddressReserve(&address, bytes, 0, 0, 0));
    for (size_t offset = 0; offset < bytes; offset += piece) {
        cuda_physical_memory memory;
        CHECK_CUDA(cuMemCreate(&memory, piece, &properties, 0));
        CHECK_CUDA(cuMemMap(address + offset, piece, 0, memory, 0));
        CHECK_CUDA(cuMemRelease(memory));
    }
    const cuda_access access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECK_CUDA(cuMemSetAccess(address, bytes, &access, 1));
    return address;
}

static inline void free_virtual(cuda_address address)
{
    size_t bytes = 0;
    CHECK_CUDA(cuPointerGetAttribute(&bytes, CUDA_POINTER_RANGE_SIZE, address));
    CHECK_CUDA(cuCtxSynchronize());
    CHECK_CUDA(cuMemUnmap(address, bytes));
    CHECK_CUDA(cuMemAddressFree(address, bytes));
}

/* In the current context. The contents are undefined. */
static inline void *device_allocate(enum allocator allocator, size_t bytes)
{
    cuda_address address = 0;
    void *host = NULL;
    bytes += bytes == 0;
    if (allocator == FROM_DEVICE) {
        CHECK_CUDA(cuMemAlloc(&address, bytes));
    } else if (allocator == FROM_POOL) {
        CHECK_CUDA(cuMemAllocAsync(&address, bytes, CUDA_LEGACY_STREAM));
        CHECK_CUDA(cuStreamSynchronize(CUDA_LEGACY_STREAM));
    } else if (allocator == FROM_VMM) {
        address = allocate_virtual(bytes);
    } else if (allocator == FROM_MANAGED) {
        CHECK_CUDA(cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL));
    } else if (allocator == FROM_PINNED) {
        CHECK_CUDA(cuMemHostAlloc(&host, bytes, 0));
    } else if (allocator == FROM_REGISTERED) {
        size_t page = sysconf(_SC_PAGESIZE);
        bytes = (bytes + page - 1) / page * page;
        CHECK(host = aligned_alloc(page, bytes));
        CHECK_CUDA(cuMemHostRegister(host, bytes, 0));
    } else {
        host = test_allocate(bytes);
    }
    return host ? host : (void *)(uintptr_t)address;
}

/* It may wait for all streams. */
static inline void device_free(enum allocator allocator, void *memory)
{
    if (allocator == FROM_DEVICE || allocator == FROM_MANAGED) {
        CHECK_CUDA(cuMemFree(address_on_device(memory)));
    } else if (allocator == FROM_POOL) {
        CHECK_CUDA(cuMemFreeAsync(address_on_device(memory), CUDA_LEGACY_STREAM));
        CHECK_CUDA(cuStreamSynchronize(CUDA_LEGACY_STREAM));
    } else if (allocator == FROM_VMM) {
        free_virtual(address_on_device(memory));
    } else if (allocator == FROM_PINNED) {
        CHECK_CUDA(cuMemFreeHost(memory));
    } else {
        if (allocator == FROM_REGISTERED)
            CHECK_CUDA(cuMemHostUnregister(memory));
        free(memory);
    }
}

/* Between any kinds of memory, on the legacy default stream. It is complete on return. */
static inline void device_copy(void *to, const void *from, size_t bytes)
{
    CHECK_CUDA(cuMemcpyAsync(address_on_device(to), address_on_device(from), bytes, CUDA_LEGACY_STREAM));
    CHECK_CUDA(cuStreamSynchronize(CUDA_LEGACY_STREAM));
}

static inline void device_fill(void *memory, int byte, size_t bytes)
{
    void *host = memset(test_allocate(bytes), byte, bytes);
    device_copy(memory, host, bytes);
    free(host);
}

/* New memory with the same contents. */
static inline void *device_duplicate(enum allocator allocator, const void *from, size_t bytes)
{
    void *memory = device_allocate(allocator, bytes);
    device_copy(memory, from, bytes);
    return memory;
}

/* The offset of the first byte that differs from the host's `expected`, or -1. */
static inline int64_t device_difference(const void *memory, const void *expected, size_t bytes)
{
    char *seen = device_duplicate(FROM_HOST, memory, bytes);
    int64_t offset = memcmp(seen, expected, bytes) == 0 ? -1 : 0;
    while (offset >= 0 && seen[offset] == ((const char *)expected)[offset])
        offset++;
    free(seen);
    return offset;
}

#define CHECK_DEVICE_EQUAL(memory, expected, bytes)                                                          \
    CHECK_EQUAL(device_difference(memory, expected, bytes), -1)

/* Streams */

/* Holds up the work that is put on a stream from now on, until stream_release gets the result. The stream
 * waits for a value, since a host function that waited could hold up those of other streams. */
static inline atomic_uint *stream_hold(cuda_stream stream)
{
    static _Alignas(4096) atomic_uint gates[1024];
    static atomic_uint used;
    cuda_address address;
    atomic_uint *gate = &gates[used++ % LENGTH_OF(gates)];
    cuda_result result =
        cuMemHostRegister(gates, sizeof gates, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    CHECK(result == CUDA_OK || result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    *gate = false;
    CHECK_CUDA(cuMemHostGetDevicePointer(&address, gate, 0));
    CHECK_CUDA(cuStreamWaitValue32(stream, address, true, CU_STREAM_WAIT_VALUE_EQ));
    return gate;
}

/* Any thread may call it. */
static inline void stream_release(atomic_uint *gate)
{
    *gate = true;
}
