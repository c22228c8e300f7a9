#include "regions.h"

#include <sys/mman.h>

#define ARENA_BYTES (UINT64_C(65536) * MIB)
#define ALIAS_BYTES (UINT64_C(1) << 52)

struct region **regions;
int region_count;

static cuda_address arena;

static struct region alias = {.kind = REGION_ALIAS,
                              .start = STAND_IN_ALIAS_BIT,
                              .size = ALIAS_BYTES,
                              .reaching_devices = 1,
                              .buffer_id = 1};

static bool is_in_arena(cuda_address address)
{
    return arena && address - arena < ARENA_BYTES;
}

/* Of the first region that ends after an address. */
static int index_at(cuda_address address)
{
    int low = 0;
    for (int high = region_count; low < high;) {
        int middle = (low + high) / 2;
        if (regions[middle]->start + regions[middle]->size > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static cuda_address find_gap(size_t size, size_t alignment)
{
    if (!arena) {
        void *range = mmap(NULL, ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (range == MAP_FAILED)
            return 0;
        arena = (uintptr_t)range;
    }
    cuda_address start = round_up(arena, alignment);
    for (int i = index_at(arena); i < region_count && regions[i]->start < start + size; i++)
        start = round_up(regions[i]->start + regions[i]->size, alignment);
    return size <= ARENA_BYTES && is_in_arena(start + size) ? start : 0;
}

static void insert(struct region *region)
{
    static int capacity;
    if (region_count == capacity) {
        capacity = 2 * capacity + 64;
        if (!(regions = realloc(regions, capacity * sizeof(struct region *))))
            give_up("no memory for its list of allocations");
    }
    int index = index_at(region->start);
    memmove(&regions[index + 1], &regions[index], (region_count++ - index) * sizeof(struct region *));
    regions[index] = region;
}

struct region *region_add(struct region model, size_t alignment)
{
    static unsigned long long last_buffer_id = 1;
    if (!model.start && !(model.start = find_gap(model.size, alignment))) {
        if (model.storage)
            storage_release(model.storage);
        return NULL;
    }
    struct region *region = allocate_zeroed(sizeof *region);
    *region = model;
    region->buffer_id = ++last_buffer_id;
    if (region->storage) {
        region->contents = region->storage->contents;
        region->device = region->storage->device;
    }
    if (region->reservation)
        list_append(&region->reservation->parts, &region->link);
    else
        insert(region);
    return region;
}

void region_remove(struct region *region)
{
    if (region->reservation) {
        list_remove(&region->reservation->parts, &region->link);
    } else {
        int index = index_at(region->start);
        memmove(&regions[index], &regions[index + 1], (--region_count - index) * sizeof(struct region *));
    }
    if (region->storage)
        storage_release(region->storage);
    if (region->kind == REGION_PINNED) {
        munmap(region->contents, region->size);
        counters[STAND_IN_PINNED_BYTES] -= region->size;
    }
    free(region);
}

void regions_remove_all(cuda_context context)
{
    for (int i = region_count - 1; i >= 0; i--)
        if (regions[i]->context == context)
            region_remove(regions[i]);
}

struct region *region_at(cuda_address address)
{
    if (address - alias.start < alias.size)
        return &alias;
    int index = index_at(address);
    if (index == region_count || regions[index]->start > address)
        return NULL;
    FOR_EACH (struct region, part, regions[index]->parts)
        if (address - part->start < part->size)
            return part;
    return regions[index];
}

static bool is_within_reach(const struct region *region, cuda_context context)
{
    if (region->kind == REGION_RESERVED ||
        (region->kind == REGION_IMPORTED && !storage_is_live(region->storage)))
        return false;
    if (!context)
        return region->kind != REGION_MAPPED || region->reaching_devices;
    return region->reaching_devices >> context->device & 1 ||
           (region->context == context && !is_on_host(region));
}

struct span span_at(cuda_address address, cuda_context context)
{
    const struct region *region = region_at(address);
    if (!region && !context && address && !is_in_arena(address))
        return (struct span){.contents = (char *)(uintptr_t)address, .size = ALIAS_BYTES};
    if (!region || !is_within_reach(region, context))
        return (struct span){.size = 0};
    size_t offset = address - region->start;
    return (struct span){(char *)((uintptr_t)region->contents + offset), region->size - offset,
                         region->kind == REGION_IMPORTED};
}

void *stand_in_bus_address(const void *address)
{
    pthread_mutex_lock(&driver_lock);
    const struct region *region = region_at((uintptr_t)address);
    bool is_on_device = region && region->kind < REGION_MANAGED;
    void *contents = is_on_device ? span_at((uintptr_t)address, NULL).contents : NULL;
    pthread_mutex_unlock(&driver_lock);
    return contents;
}

/* Flags come in both of the widths that releases of the driver have used. */
static cuda_result get_attribute(void *value, unsigned attribute, cuda_address address)
{
    static const struct region unknown = {.kind = REGION_RESERVED, .device = -2};
    const struct region *region = region_at(address);
    bool is_known = region && region->kind != REGION_RESERVED;
    region = is_known ? region : &unknown;
    const struct region *range = region->reservation ? region->reservation : region;
    switch (attribute) {
    case CUDA_POINTER_CONTEXT:
        *(cuda_context *)value = region->context;
        break;
    case CUDA_POINTER_MEMORY_TYPE:
        *(unsigned *)value = !is_known ? 0 : is_on_host(region) ? CUDA_MEMORY_HOST : CUDA_MEMORY_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(cuda_address *)value = is_known ? address : 0;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(cuda_address *)value = region->kind >= REGION_MANAGED ? address : 0;
        break;
    case CUDA_POINTER_BUFFER_ID:
        *(unsigned long long *)value = region->buffer_id;
        break;
    case CUDA_POINTER_IS_MANAGED:
        *(unsigned *)value = region->kind == REGION_MANAGED;
        break;
    case CUDA_POINTER_DEVICE:
        *(int *)value = region->device;
        break;
    case CUDA_POINTER_HAS_IPC:
        *(bool *)value = region->kind == REGION_DEVICE;
        break;
    case CUDA_POINTER_RANGE_START:
        *(cuda_address *)value = range->start;
        break;
    case CUDA_POINTER_RANGE_SIZE:
        *(size_t *)value = range->size;
        break;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_OK;
}

/* cuda.h lets it return the error of an earlier launch. */
cuda_result cuPointerGetAttributes(unsigned count, unsigned *attributes, void **values, cuda_address address)
{
    ENTER(NEEDS_INIT);
    TRY(current_context() && current_context()->id ? current_context()->fault : CUDA_OK);
    for (unsigned i = 0; i < count; i++)
        TRY(get_attribute(values[i], attributes[i], address));
    return CUDA_OK;
}

cuda_result cuPointerGetAttribute(void *value, unsigned attribute, cuda_address address)
{
    ENTER(NEEDS_INIT);
    REQUIRE(region_at(address) && region_at(address)->kind != REGION_RESERVED, CUDA_ERROR_INVALID_VALUE);
    return get_attribute(value, attribute, address);
}
