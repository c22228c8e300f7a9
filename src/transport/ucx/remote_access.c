/* Gets, puts and atomics on a peer's registered memory. An RDMA card does them without the peer's CPU; on
 * other networks UCX does them with messages, which need the peer to poll. */
#include <stdlib.h>

#include "os/large_stack.h"
#include "transport/ucx/endpoint.h"

/* Registering pins each page, which for less than this takes longer than copying it. */
enum { LEAST_TO_REGISTER = 128 * KIB };

struct ucx_registration {
    struct registration registration;
    struct ucx_memory memory;
};

/* An operation in flight. */
struct access {
    struct link link;
    struct fabric_endpoint *endpoint;
    struct remote_operation *operation;
    struct ucx_access description;
    struct ucx_operation progress;
};

int ucx_registration_count;

static bool reaches(struct peer *peer)
{
    const struct fabric_endpoint *endpoint = peer->link;
    return endpoint->may_send;
}

static int expose(void *memory)
{
    return ucx->expose(memory);
}

static struct registration *register_memory(void *address, int64_t bytes, bool is_writable)
{
    struct ucx_registration *own = malloc(sizeof *own);
    if (!own)
        return NULL;
    own->memory = (struct ucx_memory){.address = address, .length = bytes, .is_writable = is_writable};
    if (!large_stack_call(expose, &own->memory)) {
        free(own);
        return NULL;
    }
    own->registration = (struct registration){own->memory.key, (int64_t)own->memory.key_length};
    ucx_registration_count++;
    return &own->registration;
}

static void deregister(struct registration *registration)
{
    struct ucx_registration *own = CONTAINER_OF(registration, struct ucx_registration, registration);
    ucx->withdraw(&own->memory);
    ucx_registration_count--;
    free(own);
}

/* Frees the access, and says whether it has failed. */
static bool end(struct access *access)
{
    bool has_failed = access->progress.failure;
    ucx->end_access(&access->description);
    free(access);
    return has_failed;
}

static int begin(void *argument)
{
    struct access *access = argument;
    access->progress = ucx->start_access(access->endpoint->handle, &access->description);
    return 0;
}

static enum access_result start(struct peer *peer, struct remote_operation *operation,
                                struct ucx_access description)
{
    struct fabric_endpoint *endpoint = peer->link;
    struct access *access = endpoint->may_send ? malloc(sizeof *access) : NULL;
    if (!access)
        return ACCESS_FAILED;
    description.local = operation->local;
    description.remote = operation->remote;
    description.length = operation->bytes;
    description.packed_key = operation->key;
    *access = (struct access){.endpoint = endpoint, .operation = operation, .description = description};
    large_stack_call(begin, access);
    if (ucx->is_done(&access->progress))
        return end(access) ? ACCESS_FAILED : ACCESS_DONE;
    list_append(&endpoint->accesses, &access->link);
    ucx_endpoint_make_busy(endpoint);
    return ACCESS_IN_FLIGHT;
}

static enum access_result get(struct peer *peer, struct remote_operation *operation)
{
    return start(peer, operation, (struct ucx_access){.kind = UCX_GET});
}

static enum access_result put(struct peer *peer, struct remote_operation *operation)
{
    return start(peer, operation, (struct ucx_access){.kind = UCX_PUT});
}

static enum access_result flush(struct peer *peer, struct remote_operation *operation)
{
    return start(peer, operation, (struct ucx_access){.kind = UCX_FLUSH});
}

static enum access_result atomic(struct peer *peer, struct remote_operation *operation,
                                 struct remote_atomic atomic)
{
    static const enum ucx_access_kind kinds[] = {
        [ATOMIC_ADD] = UCX_FETCH_ADD, [ATOMIC_SWAP] = UCX_SWAP, [ATOMIC_COMPARE_SWAP] = UCX_COMPARE_SWAP};
    return start(peer, operation,
                 (struct ucx_access){
                     .kind = kinds[atomic.kind], .operand = atomic.operand, .expected = atomic.expected});
}

static void complete(struct access *access)
{
    struct remote_operation *operation = access->operation;
    list_remove(&access->endpoint->accesses, &access->link);
    operation->complete(operation, end(access));
}

/* They are reported in the order of their start, since a report may start or end others. */
bool ucx_complete_accesses(struct fabric_endpoint *endpoint)
{
    bool has_progressed = false;
    for (; endpoint->accesses.first; has_progressed = true) {
        struct access *oldest = CONTAINER_OF(endpoint->accesses.first, struct access, link);
        if (!ucx->is_done(&oldest->progress))
            break;
        complete(oldest);
    }
    return has_progressed;
}

void ucx_fail_accesses(struct fabric_endpoint *endpoint)
{
    while (endpoint->accesses.first) {
        struct access *oldest = CONTAINER_OF(endpoint->accesses.first, struct access, link);
        ucx->abandon(&oldest->progress);
        oldest->progress.failure = "the peer is gone";
        complete(oldest);
    }
}

const struct remote_access ucx_remote_access = {
    .reaches = reaches,
    .register_memory = register_memory,
    .deregister = deregister,
    .least_to_register = LEAST_TO_REGISTER,
    .get = get,
    .put = put,
    .flush = flush,
    .atomic = atomic,
};
