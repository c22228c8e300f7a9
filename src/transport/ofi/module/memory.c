/* Registered memory and its keys, in every mode that fi_mr(3) lets a provider demand. */
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "transport/ofi/module/endpoint.h"

enum { RAW_KEY_LIMIT = 256, KEY_TRIES = 16 };

/* What a peer gets. The key has 8 bytes, or is the provider's raw one. */
struct packed_key {
    uint64_t base;
    uint64_t raw_base;
    uint8_t key[];
};

static bool demands(int mode)
{
    return ofi.info->domain_attr->mr_mode & mode;
}

/* Whoever can guess a key can access the memory, so it is random. It is zero if there is no randomness, which
 * the provider refuses for all but one region. */
static uint64_t random_key(void)
{
    static uint64_t stock[32];
    static size_t left;
    if (left == 0 && getrandom(stock, sizeof stock, 0) == sizeof stock)
        left = LENGTH_OF(stock);
    size_t bytes = ofi.info->domain_attr->mr_key_size;
    uint64_t mask = bytes == 0 || bytes >= sizeof mask ? INT64_MAX : (UINT64_C(1) << 8 * bytes) - 1;
    return left > 0 ? stock[--left] & mask : 0;
}

int register_region(const struct fabric_memory *memory, uint64_t access, struct fid_mr **region)
{
    struct fi_mr_attr attributes = {
        .mr_iov = &(struct iovec){memory->address, memory->length}, .iov_count = 1, .access = access};
    if (memory->gpu != NO_GPU) {
        attributes.iface = FI_HMEM_CUDA;
        attributes.device.cuda = memory->gpu;
    }
    int result = -FI_ENOKEY;
    for (int tries = 0; tries < KEY_TRIES && result == -FI_ENOKEY; tries++) {
        attributes.requested_key = demands(FI_MR_PROV_KEY) ? 0 : random_key();
        result = fi_mr_regattr(ofi.domain, &attributes, 0, region);
    }
    if (result != 0 || !demands(FI_MR_ENDPOINT | FI_MR_RMA_EVENT))
        return result;
    if (demands(FI_MR_ENDPOINT))
        result = fi_mr_bind(*region, &ofi.ep->fid, 0);
    if (result == 0)
        result = fi_mr_enable(*region);
    if (result != 0)
        fi_close(&(*region)->fid);
    return result;
}

static bool pack_key(struct fabric_memory *memory, struct fid_mr *region)
{
    size_t length = demands(FI_MR_RAW) ? RAW_KEY_LIMIT : sizeof(uint64_t);
    struct packed_key *packed = calloc(1, sizeof *packed + length);
    if (!packed)
        return false;
    packed->base = demands(FI_MR_VIRT_ADDR) ? 0 : (uintptr_t)memory->address;
    if (!demands(FI_MR_RAW)) {
        memcpy(packed->key, &(uint64_t){fi_mr_key(region)}, length);
    } else if (fi_mr_raw_attr(region, &packed->raw_base, packed->key, &length, 0) != 0) {
        free(packed);
        return false;
    }
    memory->key = packed;
    memory->key_length = sizeof *packed + length;
    return true;
}

/* FI_WRITE makes it the source of a put, and FI_READ the target of a get. */
bool register_memory(struct fabric_memory *memory)
{
    uint64_t access = FI_WRITE | FI_REMOTE_READ | (memory->is_writable ? FI_READ | FI_REMOTE_WRITE : 0);
    struct fid_mr *region;
    if (!ofi.ep || register_region(memory, access, &region) != 0)
        return false;
    memory->handle = region;
    if (pack_key(memory, region))
        return true;
    fi_close(&region->fid);
    return false;
}

void deregister(struct fabric_memory *memory)
{
    fi_close(&((struct fid_mr *)memory->handle)->fid);
    free(memory->key);
}

struct remote_key *open_key(struct fabric_handle *handle, const void *bytes, size_t length)
{
    (void)handle;
    struct packed_key head;
    uint8_t raw[RAW_KEY_LIMIT];
    size_t key_length = length - sizeof head;
    if (length < sizeof head || key_length > sizeof raw ||
        (!demands(FI_MR_RAW) && key_length != sizeof(uint64_t)))
        return NULL;
    struct remote_key *key = malloc(sizeof *key);
    if (!key)
        return NULL;
    memcpy(&head, bytes, sizeof head);
    memcpy(raw, (const char *)bytes + sizeof head, key_length);
    key->base = head.base;
    if (!demands(FI_MR_RAW)) {
        memcpy(&key->key, raw, sizeof key->key);
    } else if (fi_mr_map_raw(ofi.domain, head.raw_base, raw, key_length, &key->key, 0) != 0) {
        free(key);
        return NULL;
    }
    return key;
}

void close_key(struct remote_key *key)
{
    if (demands(FI_MR_RAW))
        fi_mr_unmap_key(ofi.domain, key->key);
    free(key);
}
