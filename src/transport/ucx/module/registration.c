/* Registers memory with UCX. Dunlin caches the registrations, and UCX hooks nothing in libc.
 *
 * Before 1.14, a get or a put ignores the registration that it is given, and makes another. There UCX keeps
 * its own cache, and is told to forget a range whenever Dunlin registers or deregisters it. That is safe
 * because UCX copies all that is shorter than CARD_ZERO_COPY_BYTES, and all else lies in a valid registration
 * of Dunlin's: whatever UCX has cached of that range is then no older than the registration.
 */
#include <stdlib.h>
#include <string.h>
#include <ucm/api/ucm.h>

#include "transport/ucx/module/internal.h"

static bool has_own_cache;

/* Another user of UCX in this process must not count on the events, so they are promised only meanwhile. If
 * they are enabled already, the user has given UCX its hooks. */
ucs_status_t ucx_init_with_own_cache(const ucp_params_t *parameters, const ucp_config_t *settings)
{
    const int events = UCM_EVENT_VM_UNMAPPED | UCM_EVENT_MEM_TYPE_FREE;
    has_own_cache = !ucm_global_opts.enable_events;
    if (has_own_cache) {
        ucm_global_opts.enable_events = true;
        ucm_set_external_event(events);
    }
    ucs_status_t status = ucp_init_version(1, OLDEST_MINOR, parameters, settings, &ucx.context);
    if (has_own_cache) {
        ucm_unset_external_event(events);
        ucm_global_opts.enable_events = false;
    }
    return status;
}

static void clear_own_cache(const struct region *region)
{
    if (has_own_cache)
        ucm_vm_munmap(region->address, region->length);
}

static struct region *map(const struct fabric_memory *memory)
{
    struct region *region = malloc(sizeof *region);
    if (!region)
        return NULL;
    *region = (struct region){.users = 1, .address = memory->address, .length = memory->length};
    unsigned readable = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ;
    unsigned writable = UCP_MEM_MAP_PROT_LOCAL_WRITE | UCP_MEM_MAP_PROT_REMOTE_WRITE;
    ucp_mem_map_params_t parameters = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_PROT | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = memory->address,
        .length = memory->length,
        .prot = readable | (memory->is_writable ? writable : 0),
        .memory_type = memory->gpu == NO_GPU ? UCS_MEMORY_TYPE_HOST : UCS_MEMORY_TYPE_CUDA};
    clear_own_cache(region);
    if (ucp_mem_map(ucx.context, &parameters, &region->handle) == UCS_OK)
        return region;
    free(region);
    return NULL;
}

void ucx_release_region(struct region *region)
{
    if (--region->users > 0)
        return;
    clear_own_cache(region);
    ucp_mem_unmap(ucx.context, region->handle);
    free(region);
}

/* UCX passes over a card that cannot reach the memory, as that of a GPU without GPUDirect, and would then
 * serve it in software. On the wire, a key begins with a bit for each domain that it covers. */
static bool is_served_as_promised(const struct fabric_memory *memory)
{
    uint64_t domains;
    memcpy(&domains, memory->key, sizeof domains);
    return !ucx.card_domains || memory->length == 0 || (domains & ucx.card_domains);
}

bool ucx_register_memory(struct fabric_memory *memory)
{
    bool has_gets_and_puts = ucx.has_new_protocols || ucx_is_older_than(22);
    struct region *region = has_gets_and_puts ? map(memory) : NULL;
    if (!region)
        return false;
    memory->handle = region;
    if (ucp_rkey_pack(ucx.context, region->handle, &memory->key, &memory->key_length) != UCS_OK) {
        ucx_release_region(region);
        return false;
    }
    if (is_served_as_promised(memory))
        return true;
    ucx_deregister(memory);
    return false;
}

void ucx_deregister(struct fabric_memory *memory)
{
    ucp_rkey_buffer_release(memory->key);
    ucx_release_region(memory->handle);
}
