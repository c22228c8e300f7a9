/* Gets, puts and atomics on a peer's registered memory. A long one goes in segments, several at a time, so
 * that the link stays full and messages still pass. */
#include <stdlib.h>

#include "boot/boot.h"
#include "os/large_stack.h"
#include "transport/fabric/endpoint.h"
#include "transport/fabric/registration_cache.h"

enum { SEGMENT_BYTES = MIB, SEGMENTS_IN_FLIGHT = 4 };

/* An operation in flight. */
struct access {
    struct link link;
    struct fabric_endpoint *endpoint;
    struct remote_operation *operation;
    struct fabric_registration *local;
    struct fabric_access next; /* of the segment that started last */
    int64_t bytes_started;
    bool has_more;
    bool has_failed;
    int in_flight;
    struct fabric_operation segments[SEGMENTS_IN_FLIGHT];
};

/* Most short accesses end at once, so one is kept for the next. */
static struct access *spare;

/* NULL unless it can be used now. */
static struct fabric_endpoint *endpoint_to(const struct peer *peer)
{
    const struct connection *connection = connection_find(peer->process);
    return connection && connection->endpoint && connection->endpoint->may_send ? connection->endpoint : NULL;
}

static enum reach reach(struct peer *peer)
{
    if (endpoint_to(peer))
        return REACH_NOW;
    struct connection *connection = connection_of(peer->process);
    if (!connection)
        return REACH_NEVER;
    connection_connect(connection);
    bool is_pending = connection->state == CONNECTION_OPEN
                          ? connection->endpoint && !connection->endpoint->failure[0]
                          : connection->awaits_fabric;
    return is_pending ? REACH_PERHAPS_LATER : REACH_NEVER;
}

/* Streaming on one host wins only while each side has a core for its half of the copying. */
static bool get_pays(struct peer *peer, int64_t bytes, bool is_exchange)
{
    (void)bytes;
    const struct fabric_endpoint *endpoint = endpoint_to(peer);
    return !fabric_port.prefers_streaming ||
           ((is_exchange || boot.is_oversubscribed) && endpoint && endpoint->connection->is_on_this_host);
}

static struct registration *register_memory(const struct payload *memory, bool is_writable)
{
    struct fabric_registration *own = registration_acquire(memory, is_writable);
    return own ? &own->registration : NULL;
}

static void deregister(struct registration *registration)
{
    registration_release(CONTAINER_OF(registration, struct fabric_registration, registration));
}

struct opening {
    struct fabric_handle *handle;
    const void *bytes;
    int64_t length;
    struct remote_key *key;
};

static int open_with_provider(void *argument)
{
    struct opening *opening = argument;
    opening->key = provider->open_key(opening->handle, opening->bytes, opening->length);
    return 0;
}

static struct remote_key *open_key(struct peer *peer, const void *bytes, int64_t length)
{
    const struct fabric_endpoint *endpoint = endpoint_to(peer);
    if (!endpoint)
        return NULL;
    struct opening opening = {endpoint->handle, bytes, length, NULL};
    large_stack_call(open_with_provider, &opening);
    return opening.key;
}

static void close_key(struct remote_key *key)
{
    provider->close_key(key);
}

static bool has_atomics(struct peer *peer)
{
    const struct fabric_endpoint *endpoint = endpoint_to(peer);
    return endpoint && provider->has_atomics(endpoint->handle);
}

static void start_segment(struct access *access)
{
    const struct remote_operation *operation = access->operation;
    int64_t bytes = minimum(operation->bytes - access->bytes_started, SEGMENT_BYTES);
    access->next.local = address_add(operation->local, access->bytes_started);
    access->next.remote = operation->remote + access->bytes_started;
    access->next.length = bytes;
    access->segments[access->in_flight++] = provider->start_access(access->endpoint->handle, &access->next);
    access->bytes_started += bytes;
}

static void collect_segments(struct access *access)
{
    for (int index = 0; index < access->in_flight;) {
        if (provider->is_done(&access->segments[index])) {
            access->has_failed |= access->segments[index].failure != NULL;
            access->segments[index] = access->segments[--access->in_flight];
        } else {
            index++;
        }
    }
}

/* True once it has ended. */
static int advance(void *argument)
{
    struct access *access = argument;
    collect_segments(access);
    while (access->has_more && access->in_flight < SEGMENTS_IN_FLIGHT) {
        access->has_failed |= !access->endpoint->may_send;
        if (!access->has_failed)
            start_segment(access);
        collect_segments(access);
        access->has_more = !access->has_failed && access->bytes_started < access->operation->bytes;
        access->endpoint->unstarted_accesses -= !access->has_more;
    }
    return !access->has_more && access->in_flight == 0;
}

/* Frees the access, and says whether it has failed. */
static bool end(struct access *access)
{
    bool has_failed = access->has_failed;
    if (access->local)
        registration_release(access->local);
    if (spare)
        free(access);
    else
        spare = access;
    return has_failed;
}

static bool register_local(struct access *access)
{
    const struct remote_operation *operation = access->operation;
    if (!operation->kind && operation->bytes < (int64_t)fabric_port.least_to_register)
        return true;
    struct payload memory = payload_of_kind(operation->local, operation->bytes, operation->kind);
    access->local = registration_acquire(&memory, access->next.kind == FABRIC_GET);
    access->next.local_memory = access->local ? &access->local->memory : NULL;
    return access->local;
}

/* A flush covers only what has started, so it waits its turn behind an access that has more to start. */
static enum access_result start(struct peer *peer, struct remote_operation *operation,
                                struct fabric_access description)
{
    struct fabric_endpoint *endpoint = endpoint_to(peer);
    struct access *access = !endpoint ? NULL : spare ? spare : malloc(sizeof *access);
    if (!access)
        return ACCESS_FAILED;
    spare = NULL;
    description.key = operation->key;
    *access =
        (struct access){.endpoint = endpoint, .operation = operation, .next = description, .has_more = true};
    access->has_failed = !register_local(access);
    bool must_wait = description.kind == FABRIC_FLUSH && endpoint->unstarted_accesses > 0;
    endpoint->unstarted_accesses++;
    bool has_ended = !must_wait && large_stack_call(advance, access);
    if (has_ended && (description.kind != FABRIC_FLUSH || !endpoint->accesses.first))
        return end(access) ? ACCESS_FAILED : ACCESS_DONE;
    list_append(&endpoint->accesses, &access->link);
    fabric_endpoint_make_busy(endpoint);
    return ACCESS_IN_FLIGHT;
}

static enum access_result get(struct peer *peer, struct remote_operation *operation)
{
    return start(peer, operation, (struct fabric_access){.kind = FABRIC_GET});
}

static enum access_result put(struct peer *peer, struct remote_operation *operation)
{
    return start(peer, operation, (struct fabric_access){.kind = FABRIC_PUT});
}

static enum access_result flush(struct peer *peer, struct remote_operation *operation)
{
    ASSERT(operation->bytes == 0);
    return start(peer, operation, (struct fabric_access){.kind = FABRIC_FLUSH});
}

static enum access_result atomic(struct peer *peer, struct remote_operation *operation,
                                 struct remote_atomic atomic)
{
    ASSERT(operation->bytes == sizeof(uint64_t));
    return start(
        peer, operation,
        (struct fabric_access){.kind = atomic.kind == ATOMIC_ADD ? FABRIC_FETCH_ADD : FABRIC_COMPARE_SWAP,
                               .operand = atomic.operand,
                               .expected = atomic.expected});
}

static struct access *oldest_access(const struct fabric_endpoint *endpoint)
{
    return endpoint->accesses.first ? CONTAINER_OF(endpoint->accesses.first, struct access, link) : NULL;
}

static void complete(struct access *access)
{
    struct remote_operation *operation = access->operation;
    list_remove(&access->endpoint->accesses, &access->link);
    operation->complete(operation, end(access));
}

/* They are reported in the order of their start, since a report may start or end others. */
bool fabric_complete_accesses(struct fabric_endpoint *endpoint)
{
    bool has_progressed = false;
    for (struct access *oldest; (oldest = oldest_access(endpoint)); has_progressed = true) {
        int64_t bytes_started = oldest->bytes_started;
        if (!advance(oldest))
            return has_progressed || oldest->bytes_started != bytes_started;
        complete(oldest);
    }
    return has_progressed;
}

void fabric_fail_accesses(struct fabric_endpoint *endpoint)
{
    endpoint->unstarted_accesses = 0;
    for (struct access *oldest; (oldest = oldest_access(endpoint));) {
        for (int index = 0; index < oldest->in_flight; index++)
            provider->abandon(&oldest->segments[index]);
        oldest->has_failed = true;
        complete(oldest);
    }
}

const struct remote_access *fabric_accesses_open(void)
{
    static struct remote_access calls = {.reach = reach,
                                         .get_pays = get_pays,
                                         .register_memory = register_memory,
                                         .deregister = deregister,
                                         .open_key = open_key,
                                         .close_key = close_key,
                                         .get = get,
                                         .put = put,
                                         .flush = flush,
                                         .has_atomics = has_atomics,
                                         .atomic = atomic};
    calls.least_to_register = (int64_t)fabric_port.least_to_register;
    calls.is_offloaded = fabric_port.is_offloaded;
    calls.offloads_atomics = fabric_port.offloads_atomics;
    calls.takes_gpu_memory = fabric_port.takes_gpu_memory;
    return &calls;
}
