/* The calls that map physical memory into reserved addresses. None needs a context, or waits for work. */
#include "regions.h"

enum { GRANULARITY = 2 * MIB };

static bool is_granular(size_t bytes)
{
    return bytes > 0 && bytes % GRANULARITY == 0;
}

static cuda_result check_location(struct cuda_location location)
{
    REQUIRE(location.type == CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_INVALID_VALUE);
    return is_device(location.id) ? CUDA_OK : CUDA_ERROR_INVALID_DEVICE;
}

cuda_result cuMemGetAllocationGranularity(size_t *bytes, const cuda_allocation_properties *properties,
                                          unsigned option)
{
    ENTER(NEEDS_INIT);
    TRY(check_location(properties->location));
    REQUIRE(option <= 1, CUDA_ERROR_INVALID_VALUE);
    *bytes = GRANULARITY;
    return CUDA_OK;
}

cuda_result cuMemCreate(cuda_physical_memory *memory, size_t bytes,
                        const cuda_allocation_properties *properties, unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    TRY(check_location(properties->location));
    REQUIRE(is_granular(bytes) && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED && flags == 0,
            CUDA_ERROR_INVALID_VALUE);
    *memory = (uintptr_t)storage_create(properties->location.id, bytes);
    return *memory ? CUDA_OK : CUDA_OUT_OF_MEMORY;
}

cuda_result cuMemRelease(cuda_physical_memory memory)
{
    ENTER(NEEDS_INIT);
    REQUIRE(memory, CUDA_ERROR_INVALID_VALUE);
    storage_release((struct storage *)(uintptr_t)memory);
    return CUDA_OK;
}

cuda_result cuMemAddressReserve(cuda_address *address, size_t bytes, size_t alignment, cuda_address hint,
                                unsigned long long flags)
{
    (void)hint;
    ENTER(NEEDS_INIT);
    REQUIRE(is_granular(bytes) && (alignment & (alignment - 1)) == 0 && flags == 0, CUDA_ERROR_INVALID_VALUE);
    const struct region *region =
        region_add((struct region){.kind = REGION_RESERVED, .size = bytes}, maximum(alignment, GRANULARITY));
    REQUIRE(region, CUDA_OUT_OF_MEMORY);
    *address = region->start;
    return CUDA_OK;
}

cuda_result cuMemAddressFree(cuda_address address, size_t bytes)
{
    ENTER(NEEDS_INIT);
    struct region *region = region_at(address);
    REQUIRE(region && region->kind == REGION_RESERVED && region->start == address && region->size == bytes &&
                !region->parts.first,
            CUDA_ERROR_INVALID_VALUE);
    region_remove(region);
    return CUDA_OK;
}

cuda_result cuMemMap(cuda_address address, size_t bytes, size_t offset, cuda_physical_memory memory,
                     unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    struct storage *storage = (struct storage *)(uintptr_t)memory;
    struct region *reservation = region_at(address);
    REQUIRE(storage && bytes == storage->name.size && offset == 0 && flags == 0 && is_granular(address) &&
                reservation && reservation->kind == REGION_RESERVED,
            CUDA_ERROR_INVALID_VALUE);
    for (size_t done = 0; done < bytes; done += GRANULARITY)
        REQUIRE(region_at(address + done) == reservation, CUDA_ERROR_INVALID_VALUE);
    storage->references++;
    region_add((struct region){.kind = REGION_MAPPED,
                               .start = address,
                               .size = bytes,
                               .storage = storage,
                               .reservation = reservation},
               1);
    return CUDA_OK;
}

static cuda_result check_whole_mappings(cuda_address address, size_t bytes)
{
    cuda_address end = address + bytes;
    while (address < end) {
        const struct region *part = region_at(address);
        REQUIRE(part && part->kind == REGION_MAPPED && part->start == address, CUDA_ERROR_INVALID_VALUE);
        address += part->size;
    }
    return bytes > 0 && address == end ? CUDA_OK : CUDA_ERROR_INVALID_VALUE;
}

cuda_result cuMemUnmap(cuda_address address, size_t bytes)
{
    ENTER(NEEDS_INIT);
    TRY(check_whole_mappings(address, bytes));
    for (size_t done = 0; done < bytes;) {
        struct region *part = region_at(address + done);
        done += part->size;
        region_remove(part);
    }
    return CUDA_OK;
}

cuda_result cuMemSetAccess(cuda_address address, size_t bytes, const cuda_access *access, size_t count)
{
    ENTER(NEEDS_INIT);
    TRY(check_whole_mappings(address, bytes));
    for (size_t i = 0; i < count; i++) {
        TRY(check_location(access[i].location));
        REQUIRE(access[i].flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CUDA_ERROR_NOT_SUPPORTED);
        for (size_t done = 0; done < bytes; done += region_at(address + done)->size)
            region_at(address + done)->reaching_devices |= 1 << access[i].location.id;
    }
    return CUDA_OK;
}
