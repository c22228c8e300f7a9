/* Registered memory, by the rules of fi_mr(3). */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "checker.h"

/* A raw key is the region's own, and then this. */
static const char raw_suffix[] = "of a raw key";

enum { RAW_KEY_BYTES = sizeof(uint64_t) + sizeof raw_suffix };

static struct memory_region *regions[REGION_LIMIT];
static uint64_t registered_bytes;

static bool is_live(const struct memory_region *region)
{
    for (int slot = 0; slot < REGION_LIMIT; slot++)
        if (regions[slot] == region)
            return true;
    return false;
}

/* Zero unless it lies on a GPU of the stand-in for CUDA's driver. */
static uint64_t device_bus_address(const void *address)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *(*translate)(const void *) = driver ? dlsym(driver, "stand_in_bus_address") : NULL;
    return translate ? (uintptr_t)translate(address) : 0;
}

struct memory_region *region_for(void *descriptor, const void *buffer, size_t length, uint64_t access)
{
    struct memory_region *own = descriptor;
    if (!own) {
        REQUIRE(!demands(FI_MR_LOCAL), "FI_MR_LOCAL: a buffer has no descriptor");
        REQUIRE(!device_bus_address(buffer), "FI_MR_HMEM: device memory has no descriptor");
        return NULL;
    }
    REQUIRE(is_live(own), "a descriptor is of no region");
    const struct region *region = &own->region;
    REQUIRE(checker.exposed.regions[region->key % REGION_LIMIT].access,
            "FI_MR_ENDPOINT: a region is not enabled");
    REQUIRE((uintptr_t)buffer >= region->address &&
                (uintptr_t)buffer + length <= region->address + region->length,
            "a buffer is not within its descriptor's region");
    REQUIRE(region->access & access, "a region was not registered for this use");
    return own;
}

char *bus_address_of(const struct memory_region *own, const void *buffer)
{
    return (char *)buffer + (own ? own->region.bus_address - own->region.address : 0);
}

static void enable(struct memory_region *own)
{
    checker.exposed.regions[own->region.key % REGION_LIMIT] = own->region;
    own->mr.key = demands(FI_MR_RAW) ? FI_KEY_NOTAVAIL : own->region.key;
}

static int close_region(struct fid *object)
{
    struct memory_region *own = (void *)object;
    pthread_mutex_lock(&checker.lock);
    REQUIRE(is_live(own), "a region is closed twice");
    REQUIRE(own->operations == 0 || !checker.is_enabled, "a region is closed while an operation uses it");
    checker.exposed.regions[own->region.key % REGION_LIMIT].access = 0;
    regions[own->region.key % REGION_LIMIT] = NULL;
    registered_bytes -= own->region.length;
    pthread_mutex_unlock(&checker.lock);
    free(own);
    return 0;
}

static int bind_region(struct fid *object, struct fid *endpoint, uint64_t flags)
{
    REQUIRE(demands(FI_MR_ENDPOINT) && endpoint == checker.endpoint && !flags,
            "a region is bound to something other than an enabled endpoint that wants it");
    ((struct memory_region *)object)->is_bound = true;
    return 0;
}

static int control_region(struct fid *object, int command, void *argument)
{
    struct memory_region *own = (void *)object;
    if (command == FI_ENABLE) {
        REQUIRE(own->is_bound, "FI_MR_ENDPOINT: a region is enabled before it is bound");
        enable(own);
        return 0;
    }
    struct fi_mr_raw_attr *raw = argument;
    REQUIRE(command == FI_GET_RAW_MR && demands(FI_MR_RAW), "a control that is not modelled");
    bool fits = *raw->key_size >= RAW_KEY_BYTES;
    *raw->key_size = RAW_KEY_BYTES;
    if (!fits)
        return -FI_ETOOSMALL;
    *raw->base_addr = own->region.key + 1;
    memcpy(mempcpy(raw->raw_key, &own->region.key, sizeof(uint64_t)), raw_suffix, sizeof raw_suffix);
    return 0;
}

int control_domain(struct fid *domain, int command, void *argument)
{
    REQUIRE(domain && demands(FI_MR_RAW), "a control that is not modelled");
    if (command == FI_UNMAP_KEY) {
        REQUIRE(*(uint64_t *)argument & MAPPED_KEY, "FI_MR_RAW: a key was never mapped");
        return 0;
    }
    const struct fi_mr_map_raw *raw = argument;
    REQUIRE(raw->key_size == RAW_KEY_BYTES &&
                memcmp(raw->raw_key + sizeof(uint64_t), raw_suffix, sizeof raw_suffix) == 0,
            "FI_MR_RAW: a key is not whole");
    memcpy(raw->key, raw->raw_key, sizeof(uint64_t));
    REQUIRE(raw->base_addr == *raw->key + 1, "FI_MR_RAW: a key has lost its base");
    *raw->key |= MAPPED_KEY;
    return 0;
}

/* Its own keys are never used twice. */
static int choose_key(uint64_t requested, uint64_t *key)
{
    static uint64_t last;
    *key = requested;
    if (!demands(FI_MR_PROV_KEY)) {
        REQUIRE(requested >> 8 * checker.profile->key_size == 0, "a key is longer than mr_key_size");
        return regions[requested % REGION_LIMIT] ? -FI_ENOKEY : 0;
    }
    for (int tries = 0; tries < REGION_LIMIT; tries++)
        if (!regions[(*key = ++last) % REGION_LIMIT])
            return 0;
    return -FI_ENOMEM;
}

static bool is_mapped(uint64_t address, size_t length)
{
    uint64_t start = address & -(uint64_t)sysconf(_SC_PAGESIZE);
    return msync((void *)start, address + length - start, MS_ASYNC) == 0;
}

/* CHECKER_LOCKED_KIB stands for `ulimit -l`. */
static int admit(struct region *region, const struct fi_mr_attr *attributes)
{
    uint64_t on_device = device_bus_address(attributes->mr_iov->iov_base);
    REQUIRE(attributes->iface == (on_device ? FI_HMEM_CUDA : FI_HMEM_SYSTEM), "memory is of another kind");
    REQUIRE(!on_device || checker.info->caps & FI_HMEM, "device memory needs FI_HMEM");
    region->bus_address = on_device ? on_device : region->address;
    const char *limit = getenv("CHECKER_LOCKED_KIB");
    if (limit && registered_bytes + region->length > strtoul(limit, NULL, 10) * KIB)
        return -FI_ENOMEM;
    if (region->length == 0 || !is_mapped(region->address, region->length))
        return -FI_EFAULT;
    return choose_key(attributes->requested_key, &region->key);
}

static int register_memory(struct fid *domain, const struct fi_mr_attr *attributes, uint64_t flags,
                           struct fid_mr **result)
{
    static struct fi_ops operations = {sizeof operations, close_region, bind_region,
                                       .control = control_region};
    REQUIRE(domain && attributes->iov_count == 1 && !attributes->offset && !flags && attributes->access,
            "a registration that is not modelled");
    struct region region = {.address = (uintptr_t)attributes->mr_iov->iov_base,
                            .length = attributes->mr_iov->iov_len,
                            .access = attributes->access};
    pthread_mutex_lock(&checker.lock);
    int error = admit(&region, attributes);
    if (!error) {
        struct memory_region *own = regions[region.key % REGION_LIMIT] = allocate(sizeof *own);
        own->mr = (struct fid_mr){{FI_CLASS_MR, attributes->context, &operations}, own, FI_KEY_NOTAVAIL};
        own->region = region;
        registered_bytes += region.length;
        if (!demands(FI_MR_ENDPOINT))
            enable(own);
        *result = &own->mr;
    }
    pthread_mutex_unlock(&checker.lock);
    return error;
}

struct fi_ops_mr region_operations = {sizeof region_operations, .regattr = register_memory};
