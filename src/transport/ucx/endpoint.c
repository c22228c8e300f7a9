/* How endpoints begin and end, and the control messages that settle both. */
#include "transport/ucx/endpoint.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"
#include "boot/boot.h"
#include "os/clock.h"
#include "os/large_stack.h"
#include "transport/ucx/ucx.h"

/* The first has the endpoint's id and the worker's address, and the last a struct ucx_counts. */
enum control_type { CONTROL_ADDRESS, CONTROL_SWITCH, CONTROL_COUNTS };

enum { FIRST_SLOTS = 2 };

bool ucx_has_had_endpoints;
struct list ucx_busy_endpoints;
uint64_t ucx_connections;

/* An endpoint's slot is the low bits of its id. Ids count up and skip the slots in use, so a message for an
 * endpoint that has ended would have to be late by 2^32 ids to reach another. They start just below the wrap,
 * where tests see it. */
static struct {
    struct fabric_endpoint **endpoints;
    uint32_t slots; /* a power of two, and at least twice `used` */
    uint32_t used;
    uint32_t last_id;
} table = {.last_id = UINT32_MAX - 1};

static struct fabric_endpoint **slot_of(uint32_t id)
{
    return &table.endpoints[id & (table.slots - 1)];
}

struct fabric_endpoint *ucx_endpoint_find(uint32_t id)
{
    struct fabric_endpoint *endpoint = table.endpoints ? *slot_of(id) : NULL;
    return endpoint && endpoint->id == id ? endpoint : NULL;
}

/* The first endpoint from *slot on, which it moves past that one. NULL at the end. */
static struct fabric_endpoint *next_endpoint(uint32_t *slot)
{
    struct fabric_endpoint *endpoint = NULL;
    while (!endpoint && *slot < table.slots)
        endpoint = table.endpoints[(*slot)++];
    return endpoint;
}

/* Ids that differ in their low bits also differ in more of them. */
static bool grow_table(void)
{
    uint32_t slots = table.slots ? 2 * table.slots : FIRST_SLOTS;
    struct fabric_endpoint **endpoints = calloc(slots, sizeof(struct fabric_endpoint *));
    if (!endpoints)
        return false;
    struct fabric_endpoint *endpoint;
    for (uint32_t slot = 0; (endpoint = next_endpoint(&slot));)
        endpoints[endpoint->id & (slots - 1)] = endpoint;
    free(table.endpoints);
    table.endpoints = endpoints;
    table.slots = slots;
    return true;
}

/* No endpoint has the id 0, so a label of zeros finds none. */
static bool enter_in_table(struct fabric_endpoint *endpoint)
{
    if (2 * table.used >= table.slots && !grow_table())
        return false;
    do
        endpoint->id = ++table.last_id;
    while (endpoint->id == 0 || *slot_of(endpoint->id));
    *slot_of(endpoint->id) = endpoint;
    table.used++;
    return true;
}

void ucx_endpoint_make_busy(struct fabric_endpoint *endpoint)
{
    if (!endpoint->is_busy)
        list_append(&ucx_busy_endpoints, &endpoint->busy);
    endpoint->is_busy = true;
}

static void set_attached(struct fabric_endpoint *endpoint, bool is_attached)
{
    if (endpoint->is_attached == is_attached)
        return;
    endpoint->is_attached = is_attached;
    endpoint->may_send = is_attached;
    ucx_connections += is_attached;
    if (ucx_peer_of(endpoint))
        transport_callbacks.choose_again(ucx_peer_of(endpoint));
}

/* The switch follows the last packet on the connection, and the other side delivers nothing from UCX before
 * it has received it. */
static bool advance_switch(struct fabric_endpoint *endpoint)
{
    struct frames *frames = &endpoint->connection->frames;
    if (ucx_path_test_advance(endpoint)) {
        connection_switch_to_fabric(endpoint->connection);
        frames_send_control(frames, CONTROL_SWITCH, NULL, 0);
        endpoint->is_switching = true;
    }
    if (!endpoint->is_switching || frames->is_writing)
        return false;
    endpoint->is_switching = false;
    set_attached(endpoint, true);
    return true;
}

bool ucx_endpoints_serve_busy(void)
{
    bool has_progressed = false;
    for (struct link *link = ucx_busy_endpoints.first, *next; link; link = next) {
        struct fabric_endpoint *endpoint = CONTAINER_OF(link, struct fabric_endpoint, busy);
        has_progressed |= advance_switch(endpoint);
        has_progressed |= ucx_complete_sends(endpoint);
        has_progressed |= ucx_complete_accesses(endpoint);
        has_progressed |= ucx_deliver_early_messages(endpoint);
        next = link->next;
        endpoint->is_busy = endpoint->is_switching || (endpoint->send_count > 0 && endpoint->may_send) ||
                            endpoint->accesses.first || endpoint->early_messages;
        if (!endpoint->is_busy)
            list_remove(&ucx_busy_endpoints, link);
    }
    return has_progressed;
}

/* UCX fails in the same way whether its peer has died or has finalized and is exiting. In the second case the
 * connection has received DONE by now, and gets as long to end as a silent host would. That time is counted
 * in steps, so a job that is stopped does not use it up. */
static void check_failure(struct timer *timer)
{
    struct fabric_endpoint *endpoint = CONTAINER_OF(timer, struct fabric_endpoint, failure_check);
    if (!connection_catch_up(endpoint->connection))
        return;
    if (endpoint->connection->frames.has_received_done && endpoint->seconds_waited++ < settings.link_timeout)
        timer_set(timer, SECOND);
    else
        connection_fail(endpoint->connection, "is lost: %s", endpoint->failure);
}

void ucx_endpoint_fail(struct fabric_endpoint *endpoint, const char *reason)
{
    endpoint->may_send = false;
    if (endpoint->connection->state != CONNECTION_OPEN || endpoint->failure_check.due)
        return;
    snprintf(endpoint->failure, sizeof endpoint->failure, "%s", reason);
    timer_set(&endpoint->failure_check, 0);
}

static void send_address(const struct fabric_endpoint *endpoint)
{
    struct writer body = {0};
    put_raw(&body, &endpoint->id, sizeof endpoint->id);
    put_raw(&body, ucx_worker.address, ucx_worker.address_length);
    if (body.failed)
        error_fatal("out of memory for a connection over UCX");
    frames_send_control(&endpoint->connection->frames, CONTROL_ADDRESS, body.bytes, body.length);
    free(body.bytes);
}

/* No packet has the kind of `last_sent`, so the first has a full label. */
struct fabric_endpoint *ucx_endpoint_create(struct connection *connection)
{
    struct fabric_endpoint *endpoint = malloc(sizeof *endpoint);
    const struct ucx_counts none = {FIRST_COUNT, FIRST_COUNT};
    if (endpoint)
        *endpoint = (struct fabric_endpoint){.connection = connection,
                                             .count = none,
                                             .last_sent.kind = PACKET_KINDS,
                                             .own_counts = none,
                                             .other_counts = none,
                                             .failure_check.expire = check_failure};
    if (!endpoint || !enter_in_table(endpoint))
        error_fatal("out of memory for a connection over UCX");
    ucx_has_had_endpoints = true;
    send_address(endpoint);
    return endpoint;
}

struct connecting {
    struct fabric_endpoint *endpoint;
    const void *address;
    const char *failure;
};

static int make_endpoint(void *argument)
{
    struct connecting *connecting = argument;
    struct fabric_endpoint *endpoint = connecting->endpoint;
    connecting->failure =
        ucx->connect(connecting->address, endpoint->connection->is_on_this_host, &endpoint->handle);
    return 0;
}

/* What the other side has sent counts even if it cannot be reached any more. A path test just ends. */
static void take_address(struct fabric_endpoint *endpoint, const char *body)
{
    struct connecting connecting = {endpoint, body + sizeof endpoint->other_id, NULL};
    memcpy(&endpoint->other_id, body, sizeof endpoint->other_id);
    large_stack_call(make_endpoint, &connecting);
    ucx_endpoint_make_busy(endpoint);
    if (endpoint->connection->carrier != CARRIER_FABRIC)
        return;
    endpoint->may_deliver = true;
    if (connecting.failure)
        ucx_endpoint_fail(endpoint, connecting.failure);
    else
        set_attached(endpoint, true);
}

/* The other side has had this one's answer, so both directions work. */
static void take_switch(struct fabric_endpoint *endpoint)
{
    endpoint->may_deliver = true;
    endpoint->path_test.was_received[PATH_TEST_ANSWER] = true;
    ucx_endpoint_make_busy(endpoint);
}

void ucx_endpoint_control_arrived(struct fabric_endpoint *endpoint, int type, const void *body,
                                  int64_t length)
{
    if (type == CONTROL_COUNTS && length == sizeof endpoint->other_counts)
        memcpy(&endpoint->other_counts, body, length);
    else if (type == CONTROL_SWITCH)
        take_switch(endpoint);
    else if (type == CONTROL_ADDRESS && length > (int64_t)sizeof endpoint->other_id && !endpoint->handle)
        take_address(endpoint, body);
}

bool ucx_endpoint_is_drained(const struct fabric_endpoint *endpoint)
{
    return !endpoint->may_deliver || endpoint->count.received >= endpoint->other_counts.sent;
}

static bool has_counts(const struct fabric_endpoint *endpoint, uint64_t sent, uint64_t received)
{
    return endpoint->count.sent == sent && endpoint->count.received == received;
}

static void send_counts(struct fabric_endpoint *endpoint)
{
    if (has_counts(endpoint, endpoint->own_counts.sent, endpoint->own_counts.received))
        return;
    endpoint->own_counts = endpoint->count;
    frames_send_control(&endpoint->connection->frames, CONTROL_COUNTS, &endpoint->count,
                        sizeof endpoint->count);
}

/* Over UCX's tcp a flush ends only when the other side polls, which it may never do again once it has
 * finalized. But then it has sent its counts, or, if it is of another job, wants nothing more. */
static bool is_flush_needless(const struct fabric_endpoint *endpoint)
{
    const struct connection *connection = endpoint->connection;
    if (connection->process.job != boot.job)
        return connection->frames.has_received_done;
    return has_counts(endpoint, endpoint->other_counts.received, endpoint->other_counts.sent);
}

/* A flush that fails has met a peer that is gone. */
static bool flush(struct fabric_endpoint *endpoint)
{
    if (!endpoint->may_send || is_flush_needless(endpoint)) {
        ucx->abandon(&endpoint->flushing);
        return true;
    }
    if (endpoint->needs_flush && ucx->is_done(&endpoint->flushing)) {
        endpoint->flushing = ucx->start_access(endpoint->handle, &(struct ucx_access){.kind = UCX_FLUSH});
        endpoint->needs_flush = false;
    }
    return ucx->is_done(&endpoint->flushing) && !endpoint->needs_flush;
}

/* It goes endpoint by endpoint: UCX's flush of a whole worker waits for ever for a peer that has left its
 * shared memory, and over tcp not even until the bytes have left the host. */
bool ucx_endpoints_flush(void)
{
    bool are_flushed = true;
    struct fabric_endpoint *endpoint;
    for (uint32_t slot = 0; (endpoint = next_endpoint(&slot));) {
        if (endpoint->connection->state == CONNECTION_OPEN && endpoint->connection->process.job == boot.job)
            send_counts(endpoint);
        are_flushed &= flush(endpoint);
    }
    return are_flushed;
}

static void stop(struct fabric_endpoint *endpoint, bool has_ended_in_order)
{
    endpoint->is_switching = false;
    set_attached(endpoint, false);
    timer_cancel(&endpoint->failure_check);
    ucx->abandon(&endpoint->flushing);
    ucx_abandon_sends(endpoint, has_ended_in_order);
}

void ucx_endpoint_stop_sending(struct fabric_endpoint *endpoint)
{
    stop(endpoint, true);
}

/* The endpoint closes before the engine learns that a get has failed, since only that frees the buffer. */
void ucx_endpoint_cut(struct fabric_endpoint *endpoint)
{
    if (endpoint->handle)
        ucx->disconnect(endpoint->handle, endpoint->connection->is_on_this_host);
    endpoint->handle = NULL;
    endpoint->may_deliver = false;
    endpoint->is_cut = true;
    stop(endpoint, false);
    ucx_fail_accesses(endpoint);
    ucx_drop_early_messages(endpoint);
}

void ucx_endpoint_destroy(struct fabric_endpoint *endpoint)
{
    ucx_endpoint_cut(endpoint);
    if (endpoint->is_busy)
        list_remove(&ucx_busy_endpoints, &endpoint->busy);
    *slot_of(endpoint->id) = NULL;
    table.used--;
    for (int index = 0; index < UCX_SEND_DEPTH; index++)
        free(endpoint->sends[index].packed);
    free(endpoint);
}
