/* Gets, puts, atomics and flushes.
 *
 * Few providers order these, so each put asks for a completion that says that the data is in the peer's
 * memory. A flush then only waits for the requests before it, and needs nothing of the peer. */
#include <rdma/fi_atomic.h>
#include <string.h>

#include "transport/ofi/module/endpoint.h"

/* In an atomic's buffer. */
enum { OPERAND, EXPECTED, EARLIER, ATOMIC_WORDS };

static bool choose_piece(struct request *request)
{
    const struct fabric_access *access = &request->access;
    size_t limit = request->is_direct ? ofi.access_limit : (size_t)minimum(ofi.access_limit, LONGEST_COPY);
    request->piece = (struct iovec){access->local, minimum(access->length, limit)};
    if (request->is_direct)
        return true;
    if (!request->buffer && !(request->buffer = buffer_take(request->piece.iov_len)))
        return false;
    request->piece.iov_base = request->buffer->bytes;
    request->descriptor = request->buffer->descriptor;
    if (access->kind == FABRIC_PUT)
        memcpy(request->piece.iov_base, access->local, request->piece.iov_len);
    return true;
}

/* A raw key must stay open while it is in use, so a put with one is not released early. */
static ssize_t post_transfer(struct request *request)
{
    if (!choose_piece(request))
        return -FI_EAGAIN;
    request->remote = (struct fi_rma_iov){request->access.remote, request->piece.iov_len, request->key};
    struct fi_msg_rma message = {.msg_iov = &request->piece,
                                 .desc = &request->descriptor,
                                 .iov_count = 1,
                                 .addr = request->handle->address,
                                 .rma_iov = &request->remote,
                                 .rma_iov_count = 1,
                                 .context = &request->context};
    if (request->access.kind == FABRIC_GET)
        return fi_readmsg(ofi.ep, &message, FI_COMPLETION);
    ssize_t result = fi_writemsg(ofi.ep, &message, FI_COMPLETION | ofi.put_completion);
    request->is_released = result == 0 && !request->is_direct &&
                           request->piece.iov_len == request->access.length &&
                           !(ofi.info->domain_attr->mr_mode & FI_MR_RAW);
    return result;
}

static bool complete_transfer(struct request *request)
{
    struct fabric_access *access = &request->access;
    size_t length = request->piece.iov_len;
    if (access->kind == FABRIC_GET && !request->is_direct && request->is_held)
        memcpy(access->local, request->piece.iov_base, length);
    access->local = (char *)access->local + length;
    access->remote += length;
    access->length -= length;
    return access->length > 0 && request->is_held;
}

static ssize_t post_atomic(struct request *request)
{
    const struct fabric_access *access = &request->access;
    if (!request->buffer && !(request->buffer = buffer_take(ATOMIC_WORDS * sizeof(uint64_t))))
        return -FI_EAGAIN;
    uint64_t *words = (uint64_t *)request->buffer->bytes;
    void *descriptor = request->buffer->descriptor;
    fi_addr_t peer = request->handle->address;
    words[OPERAND] = access->operand;
    words[EXPECTED] = access->expected;
    if (access->kind == FABRIC_FETCH_ADD)
        return fi_fetch_atomic(ofi.ep, &words[OPERAND], 1, descriptor, &words[EARLIER], descriptor, peer,
                               access->remote, request->key, FI_UINT64, FI_SUM, &request->context);
    return fi_compare_atomic(ofi.ep, &words[OPERAND], 1, descriptor, &words[EXPECTED], descriptor,
                             &words[EARLIER], descriptor, peer, access->remote, request->key, FI_UINT64,
                             FI_CSWAP, &request->context);
}

static bool complete_atomic(struct request *request)
{
    if (request->is_held)
        memcpy(request->access.local, (uint64_t *)request->buffer->bytes + EARLIER, sizeof(uint64_t));
    return false;
}

static struct fabric_operation start_flush(struct fabric_handle *handle)
{
    confirm_messages(handle);
    if (handle->failure || !handle->requests.first)
        return (struct fabric_operation){.failure = handle->failure};
    struct request *request = request_make(handle, NULL);
    return request ? request_start(request) : (struct fabric_operation){.failure = "out of memory"};
}

struct fabric_operation start_access(struct fabric_handle *handle, const struct fabric_access *access)
{
    if (access->kind == FABRIC_FLUSH)
        return start_flush(handle);
    bool is_transfer = access->kind == FABRIC_GET || access->kind == FABRIC_PUT;
    if (is_transfer && access->length == 0)
        return (struct fabric_operation){0};
    struct request *request = request_make(handle, is_transfer ? post_transfer : post_atomic);
    if (!request)
        return (struct fabric_operation){.failure = "out of memory"};
    request->complete = is_transfer ? complete_transfer : complete_atomic;
    request->access = *access;
    request->access.remote -= access->key->base;
    request->key = access->key->key;
    request->is_direct = is_transfer && access->local_memory;
    if (request->is_direct)
        request->descriptor = fi_mr_desc(access->local_memory->handle);
    return request_start(request);
}
