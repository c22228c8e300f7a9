/* Gets, puts, atomics and flushes. */
#include <string.h>

#include "transport/ucx/module/internal.h"

struct remote_key *ucx_open_key(struct fabric_handle *handle, const void *packed, size_t length)
{
    (void)length;
    ucp_rkey_h key;
    if (handle->refuses_keys || ucp_ep_rkey_unpack(handle->endpoint, packed, &key) != UCS_OK)
        return NULL;
    return (struct remote_key *)key;
}

void ucx_close_key(struct remote_key *key)
{
    ucp_rkey_destroy((ucp_rkey_h)key);
}

bool ucx_has_atomics(struct fabric_handle *handle)
{
    return handle->has_atomics;
}

/* For a compare and swap, UCX takes the new value from the buffer that gets the old one. */
static ucs_status_ptr_t start_atomic(ucp_ep_h endpoint, const struct fabric_access *access)
{
    ucp_request_param_t parameters = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                                                      UCP_OP_ATTR_FIELD_REPLY_BUFFER |
                                                      UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                      .datatype = ucp_dt_make_contig(sizeof(uint64_t)),
                                      .reply_buffer = access->local,
                                      .memory_type = UCS_MEMORY_TYPE_HOST};
    bool compares = access->kind == FABRIC_COMPARE_SWAP;
    if (compares)
        memcpy(access->local, &access->operand, sizeof access->operand);
    return ucp_atomic_op_nbx(endpoint, compares ? UCP_ATOMIC_OP_CSWAP : UCP_ATOMIC_OP_ADD,
                             compares ? &access->expected : &access->operand, 1, access->remote,
                             (ucp_rkey_h)access->key, &parameters);
}

static void end_transfer(void *request, ucs_status_t status, void *region)
{
    (void)status;
    ucx_release_region(region);
    if (((const struct request_state *)request)->is_abandoned)
        ucp_request_free(request);
}

/* UCX reads the registration when the request ends, which for a peer that has died is after Dunlin has given
 * up on it. So the request keeps the region. */
static void use_memory(ucp_request_param_t *parameters, const struct fabric_memory *memory)
{
    struct region *region = memory->handle;
    parameters->op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    parameters->cb.send = end_transfer;
    parameters->user_data = region;
    parameters->memory_type = memory->gpu == NO_GPU ? UCS_MEMORY_TYPE_HOST : UCS_MEMORY_TYPE_CUDA;
#if UCP_API_VERSION >= UCP_VERSION(1, 13)
    parameters->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    parameters->memh = region->handle;
#endif
}

static struct fabric_operation start_transfer(ucp_ep_h endpoint, const struct fabric_access *access)
{
    ucp_request_param_t parameters = {.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                      .memory_type = UCS_MEMORY_TYPE_HOST};
    const struct fabric_memory *memory = access->local_memory;
    if (memory)
        use_memory(&parameters, memory);
    ucp_rkey_h key = (ucp_rkey_h)access->key;
    struct fabric_operation transfer = ucx_operation_of(
        access->kind == FABRIC_GET
            ? ucp_get_nbx(endpoint, access->local, access->length, access->remote, key, &parameters)
            : ucp_put_nbx(endpoint, access->local, access->length, access->remote, key, &parameters),
        memory != NULL);
    if (memory && transfer.request)
        ((struct region *)memory->handle)->users++;
    return transfer;
}

struct fabric_operation ucx_start_access(struct fabric_handle *handle, const struct fabric_access *access)
{
    static const ucp_request_param_t plain;
    if (access->kind == FABRIC_GET || access->kind == FABRIC_PUT)
        return start_transfer(handle->endpoint, access);
    if (access->kind == FABRIC_FLUSH)
        return ucx_operation_of(ucp_ep_flush_nbx(handle->endpoint, &plain), false);
    return ucx_operation_of(start_atomic(handle->endpoint, access), false);
}
