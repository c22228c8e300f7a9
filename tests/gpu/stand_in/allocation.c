/* Allocates and frees device, managed, pooled and pinned memory. */
#include <sys/mman.h>

#include "regions.h"
#include "work.h"

/* All that cuMemAlloc promises. */
enum { ALIGNMENT = 256 };

static cuda_result allocate(cuda_address *address, struct region model, int device)
{
    REQUIRE(model.size > 0, CUDA_ERROR_INVALID_VALUE);
    model.storage = storage_create(device, model.size);
    REQUIRE(model.storage, CUDA_OUT_OF_MEMORY);
    if (model.kind == REGION_MANAGED)
        model.start = (uintptr_t)model.storage->contents;
    const struct region *region = region_add(model, ALIGNMENT);
    REQUIRE(region, CUDA_OUT_OF_MEMORY);
    *address = region->start;
    return CUDA_OK;
}

cuda_result cuMemAlloc(cuda_address *address, size_t bytes)
{
    ENTER(NEEDS_NO_CAPTURE);
    struct region model = {.kind = REGION_DEVICE, .size = bytes, .context = current_context()};
    return allocate(address, model, current_context()->device);
}

cuda_result cuMemAllocManaged(cuda_address *address, size_t bytes, unsigned flags)
{
    ENTER(NEEDS_NO_CAPTURE);
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL, CUDA_ERROR_INVALID_VALUE);
    struct region model = {
        .kind = REGION_MANAGED, .size = bytes, .context = current_context(), .reaching_devices = ALL_DEVICES};
    return allocate(address, model, current_context()->device);
}

cuda_result cuMemAllocAsync(cuda_address *address, size_t bytes, cuda_stream stream)
{
    ENTER(NEEDS_CONTEXT);
    TRY(stream_resolve(&stream));
    int device = stream->context->device;
    return allocate(address,
                    (struct region){.kind = REGION_POOL, .size = bytes, .reaching_devices = 1 << device},
                    device);
}

/* `kinds` has a bit for each kind that will do. */
static struct region *allocation_at(cuda_address address, unsigned kinds)
{
    struct region *region = region_at(address);
    return region && region->start == address && kinds >> region->kind & 1 ? region : NULL;
}

static cuda_result free_after_all_work(cuda_address address, unsigned kinds, cuda_result error)
{
    work_finish_all(NULL);
    struct region *region = allocation_at(address, kinds);
    REQUIRE(region, error);
    region_remove(region);
    return CUDA_OK;
}

cuda_result cuMemFree(cuda_address address)
{
    ENTER(NEEDS_NO_CAPTURE);
    struct region *pooled = allocation_at(address, 1 << REGION_POOL);
    if (pooled)
        region_remove(pooled);
    if (pooled || !address)
        return CUDA_OK;
    return free_after_all_work(address, 1 << REGION_DEVICE | 1 << REGION_MANAGED, CUDA_ERROR_INVALID_VALUE);
}

enum { STREAM_ORDERED_KINDS = 1 << REGION_POOL | 1 << REGION_DEVICE };

static bool run_free(struct work *work, cuda_context context)
{
    struct region *region = allocation_at((uintptr_t)work->argument, STREAM_ORDERED_KINDS);
    if (region)
        region_remove(region);
    else
        context_fault(context, CUDA_ERROR_ILLEGAL_ADDRESS, "cuMemFreeAsync", (uintptr_t)work->argument);
    return true;
}

cuda_result cuMemFreeAsync(cuda_address address, cuda_stream stream)
{
    ENTER(NEEDS_CONTEXT);
    TRY(stream_resolve(&stream));
    REQUIRE(allocation_at(address, STREAM_ORDERED_KINDS), CUDA_ERROR_INVALID_VALUE);
    struct work *work = allocate_zeroed(sizeof *work);
    *work = (struct work){.run = run_free, .argument = (void *)(uintptr_t)address};
    work_add(stream, work);
    return CUDA_OK;
}

static void add_host_region(enum region_kind kind, void *address, size_t bytes, bool is_mapped)
{
    region_add((struct region){.kind = kind,
                               .start = (uintptr_t)address,
                               .size = bytes,
                               .contents = address,
                               .context = current_context(),
                               .device = current_context()->device,
                               .reaching_devices = is_mapped ? ALL_DEVICES : 0},
               1);
}

/* With unified addressing, it is portable and mapped whatever the flags say. */
static cuda_result allocate_pinned(void **address, size_t bytes)
{
    REQUIRE(bytes > 0, CUDA_ERROR_INVALID_VALUE);
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED, CUDA_OUT_OF_MEMORY);
    add_host_region(REGION_PINNED, memory, bytes, true);
    counters[STAND_IN_PINNED_BYTES] += bytes;
    *address = memory;
    return CUDA_OK;
}

cuda_result cuMemHostAlloc(void **address, size_t bytes, unsigned flags)
{
    ENTER(NEEDS_NO_CAPTURE);
    REQUIRE(flags < 8, CUDA_ERROR_INVALID_VALUE);
    return allocate_pinned(address, bytes);
}

cuda_result cuMemAllocHost(void **address, size_t bytes)
{
    ENTER(NEEDS_NO_CAPTURE);
    return allocate_pinned(address, bytes);
}

cuda_result cuMemFreeHost(void *address)
{
    ENTER(NEEDS_NO_CAPTURE);
    return address ? free_after_all_work((uintptr_t)address, 1 << REGION_PINNED, CUDA_ERROR_INVALID_VALUE)
                   : CUDA_OK;
}

cuda_result cuMemHostRegister(void *address, size_t bytes, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    cuda_address start = (uintptr_t)address;
    REQUIRE(address && bytes > 0 && flags < 16, CUDA_ERROR_INVALID_VALUE);
    for (int i = 0; i < region_count; i++)
        if (regions[i]->start < start + bytes && start < regions[i]->start + regions[i]->size)
            return regions[i]->kind == REGION_REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                                         : CUDA_ERROR_INVALID_VALUE;
    add_host_region(REGION_REGISTERED, address, bytes, flags & CU_MEMHOSTREGISTER_DEVICEMAP);
    return CUDA_OK;
}

cuda_result cuMemHostUnregister(void *address)
{
    ENTER(NEEDS_CONTEXT);
    return free_after_all_work((uintptr_t)address, 1 << REGION_REGISTERED,
                               CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

cuda_result cuMemHostGetDevicePointer(cuda_address *on_device, void *address, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    const struct region *region = region_at((uintptr_t)address);
    REQUIRE(flags == 0 && region && is_on_host(region) && region->reaching_devices, CUDA_ERROR_INVALID_VALUE);
    *on_device = (uintptr_t)address;
    return CUDA_OK;
}
