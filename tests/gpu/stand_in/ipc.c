/* Shares allocations of cuMemAlloc between processes. */
#include <unistd.h>

#include "regions.h"
#include "work.h"

enum { HANDLE_MAGIC = 0x1bc0de, ALIGNMENT = 2 * MIB };

union handle {
    cuda_ipc_handle bytes;
    struct {
        struct storage_name name;
        cuda_address start;
        int32_t device;
        int32_t magic;
    };
};

_Static_assert(sizeof(union handle) == sizeof(cuda_ipc_handle), "the fields fit in a handle");

cuda_result cuIpcGetMemHandle(cuda_ipc_handle *result, cuda_address address)
{
    ENTER(NEEDS_CONTEXT);
    const struct region *region = region_at(address);
    REQUIRE(region && region->kind == REGION_DEVICE, CUDA_ERROR_INVALID_VALUE);
    union handle handle = {.bytes = {{0}}};
    handle.name = region->storage->name;
    handle.start = region->start;
    handle.device = region->device;
    handle.magic = HANDLE_MAGIC;
    *result = handle.bytes;
    return CUDA_OK;
}

/* Finds this context's mapping of the handle, and refuses what conflicts with the process's other mappings.
 */
static cuda_result find_mapping(const union handle *handle, struct region **found)
{
    for (int i = 0; i < region_count; i++) {
        struct region *old = regions[i];
        if (old->kind != REGION_IMPORTED || old->storage->name.inode != handle->name.inode ||
            old->context->device != current_context()->device)
            continue;
        REQUIRE(old->context == current_context() || old->device != handle->device,
                CUDA_ERROR_INVALID_CONTEXT);
        if (old->storage->name.offset == handle->name.offset)
            *found = old;
        else if (old->owners_start < handle->start + handle->name.size &&
                 handle->start < old->owners_start + old->size)
            return CUDA_ERROR_ALREADY_MAPPED;
    }
    return CUDA_OK;
}

cuda_result cuIpcOpenMemHandle(cuda_address *address, cuda_ipc_handle bytes, unsigned flags)
{
    ENTER(NEEDS_NO_CAPTURE);
    const union handle handle = {.bytes = bytes};
    int device = current_context()->device;
    struct region *region = NULL;
    REQUIRE(flags == CUDA_IPC_LAZY_PEER_ACCESS && handle.magic == HANDLE_MAGIC, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(handle.name.process != getpid(), CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(handle.device == device || devices_are_peers(device, handle.device),
            CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    TRY(find_mapping(&handle, &region));
    if (!region) {
        struct storage *storage = storage_import(&handle.name, handle.device);
        REQUIRE(storage, CUDA_ERROR_MAP_FAILED);
        region = region_add((struct region){.kind = REGION_IMPORTED,
                                            .size = handle.name.size,
                                            .storage = storage,
                                            .context = current_context(),
                                            .owners_start = handle.start},
                            ALIGNMENT);
        REQUIRE(region, CUDA_OUT_OF_MEMORY);
    }
    region->opens++;
    *address = region->start;
    return CUDA_OK;
}

cuda_result cuIpcCloseMemHandle(cuda_address address)
{
    ENTER(NEEDS_NO_CAPTURE);
    work_finish_all(NULL);
    struct region *region = region_at(address);
    REQUIRE(region && region->kind == REGION_IMPORTED && region->start == address, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(region->context == current_context(), CUDA_ERROR_INVALID_CONTEXT);
    if (--region->opens == 0)
        region_remove(region);
    return CUDA_OK;
}
