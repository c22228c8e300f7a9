/* How endpoints begin and end, and the control messages that settle both. */
#include "transport/ucx/endpoint.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"
#include "os/large_stack.h"
#include "os/system.h"
#include "transport/tcp/polling.h"
#include "transport/ucx/ucx.h"

/* The `lane` of a control message's header. */
enum { CONTROL_MESSAGE_INTRODUCTION, CONTROL_MESSAGE_SWITCH, CONTROL_MESSAGE_COUNTS };

enum { FIRST_SLOTS = 2, HIGH_COUNT_BITS = 16 };

bool ucx_has_had_endpoints;
struct list ucx_busy_endpoints;
uint64_t ucx_connections;

/* An endpoint's slot is the low bits of its id. Ids count up and skip the slots in use, so a message for an
 * endpoint that has ended would have to be late by 2^32 ids to reach another. They start just below the wrap,
 * where tests see it. */
static struct {
    struct ucx_endpoint **endpoints;
    uint32_t slots; /* a power of two, and at least twice `used` */
    uint32_t used;
    uint32_t last_id;
} table = {.last_id = UINT32_MAX - 1};

static struct ucx_endpoint **slot_of(uint32_t id)
{
    return &table.endpoints[id & (table.slots - 1)];
}

struct ucx_endpoint *ucx_endpoint_find(uint32_t id)
{
    struct ucx_endpoint *endpoint = table.endpoints ? *slot_of(id) : NULL;
    return endpoint && endpoint->id == id ? endpoint : NULL;
}

struct ucx_endpoint *ucx_endpoint_next(uint32_t *slot)
{
    struct ucx_endpoint *endpoint = NULL;
    while (!endpoint && *slot < table.slots)
        endpoint = table.endpoints[(*slot)++];
    return endpoint;
}

/* Ids that differ in their low bits also differ in more of them. */
static bool grow_table(void)
{
    uint32_t slots = table.slots ? 2 * table.slots : FIRST_SLOTS;
    struct ucx_endpoint **endpoints = calloc(slots, sizeof(struct ucx_endpoint *));
    if (!endpoints)
        return false;
    struct ucx_endpoint *endpoint;
    for (uint32_t slot = 0; (endpoint = ucx_endpoint_next(&slot));)
        endpoints[endpoint->id & (slots - 1)] = endpoint;
    free(table.endpoints);
    table.endpoints = endpoints;
    table.slots = slots;
    return true;
}

/* No endpoint has the id 0, which a message without a label gets. */
static bool enter_in_table(struct ucx_endpoint *endpoint)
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

void ucx_endpoint_make_busy(struct ucx_endpoint *endpoint)
{
    if (!endpoint->is_busy)
        list_append(&ucx_busy_endpoints, &endpoint->busy);
    endpoint->is_busy = true;
}

static void post_control_message(struct ucx_endpoint *endpoint, struct header header, const void *body,
                                 size_t length)
{
    header.kind = HEADER_KIND_OF_TRANSPORTS;
    endpoint->control_message =
        (struct transmission){.header = header, .body = payload_of_bytes(body, (int64_t)length)};
    endpoint->has_control_message = true;
    ucx_endpoint_make_busy(endpoint);
}

static bool is_behind_packet(const struct ucx_endpoint *endpoint)
{
    return endpoint->connection->frames.is_writing && endpoint->control_message.progress == 0;
}

bool ucx_endpoint_send_control_message(struct ucx_endpoint *endpoint)
{
    if (!endpoint->has_control_message || is_behind_packet(endpoint))
        return !endpoint->has_control_message;
    endpoint->has_control_message = !connection_send(endpoint->connection, &endpoint->control_message);
    if (endpoint->has_control_message) {
        polling_expect(endpoint->connection);
    } else if (endpoint->control_message.header.lane == CONTROL_MESSAGE_SWITCH) {
        connection_switch_to_ucx(endpoint->connection);
        endpoint->may_send = endpoint->handle;
        ucx_connections++;
    }
    return !endpoint->has_control_message;
}

bool ucx_endpoints_serve_busy(void)
{
    bool has_progressed = false;
    for (struct link *link = ucx_busy_endpoints.first, *next; link; link = next) {
        struct ucx_endpoint *endpoint = CONTAINER_OF(link, struct ucx_endpoint, busy);
        if (ucx_endpoint_send_control_message(endpoint) && ucx_path_test_advance(endpoint)) {
            post_control_message(endpoint, (struct header){.lane = CONTROL_MESSAGE_SWITCH}, NULL, 0);
            ucx_endpoint_send_control_message(endpoint);
        }
        has_progressed |= ucx_endpoint_deliver(endpoint);
        next = link->next;
        endpoint->is_busy = endpoint->held_messages || endpoint->has_control_message;
        if (!endpoint->is_busy)
            list_remove(&ucx_busy_endpoints, link);
    }
    return has_progressed;
}

/* UCX fails in the same way whether its peer has died or has finalized and is exiting. In the second case the
 * connection has the excuse by now, and gets as long to end as a silent host would. That time is counted in
 * steps, so a job that is stopped does not use it up. */
static void hold_failure_check(struct timer *timer)
{
    struct ucx_endpoint *endpoint = CONTAINER_OF(timer, struct ucx_endpoint, failure_check);
    if (!connection_catch_up(endpoint->connection))
        return;
    if (endpoint->connection->frames.heard_done && endpoint->adjournments++ < settings.link_timeout)
        timer_set(timer, SECOND);
    else
        connection_fail(endpoint->connection, "is lost: %s", endpoint->failure);
}

void ucx_endpoint_fail(struct ucx_endpoint *endpoint, const char *reason)
{
    endpoint->may_send = false;
    if (endpoint->connection->state != CONNECTION_OPEN || endpoint->failure_check.due)
        return;
    snprintf(endpoint->failure, sizeof endpoint->failure, "%s", reason);
    timer_set(&endpoint->failure_check, 0);
}

struct ucx_endpoint *ucx_endpoint_of(struct connection *connection)
{
    if (connection->ucx_endpoint)
        return connection->ucx_endpoint;
    struct ucx_endpoint *endpoint = malloc(sizeof *endpoint);
    const struct ucx_counts none = {FIRST_COUNT, FIRST_COUNT};
    if (endpoint)
        *endpoint = (struct ucx_endpoint){.connection = connection,
                                          .count = none,
                                          .own_counts = none,
                                          .other_counts = none,
                                          .failure_check.ring = hold_failure_check};
    if (!endpoint || !enter_in_table(endpoint))
        error_fatal("out of memory for a connection over UCX");
    connection->ucx_endpoint = endpoint;
    ucx_has_had_endpoints = true;
    post_control_message(endpoint,
                         (struct header){.lane = CONTROL_MESSAGE_INTRODUCTION, .slot = endpoint->id},
                         ucx_worker.address, ucx_worker.address_length);
    return endpoint;
}

struct connecting {
    struct ucx_endpoint *endpoint;
    const void *address;
    const char *failure;
};

static int make_endpoint(void *argument)
{
    struct connecting *connecting = argument;
    struct ucx_endpoint *endpoint = connecting->endpoint;
    connecting->failure =
        ucx->connect(connecting->address, endpoint->connection->is_on_this_host, &endpoint->handle);
    return 0;
}

/* What the other side has sent counts even if it cannot be reached any more. A path test just ends. */
static void hear_introduction(struct ucx_endpoint *endpoint, uint32_t other_id, const void *address)
{
    struct connecting connecting = {endpoint, address, NULL};
    endpoint->other_id = other_id;
    large_stack_call(make_endpoint, &connecting);
    ucx_endpoint_make_busy(endpoint);
    if (endpoint->connection->carrier != CARRIER_UCX)
        return;
    endpoint->may_deliver = true;
    endpoint->may_send = true;
    ucx_connections++;
    if (connecting.failure)
        ucx_endpoint_fail(endpoint, connecting.failure);
}

/* The other side has had this one's answer, so both directions work. */
static void hear_switch(struct ucx_endpoint *endpoint)
{
    endpoint->may_deliver = true;
    endpoint->path_test.was_heard[PATH_TEST_ANSWER] = true;
    ucx_endpoint_make_busy(endpoint);
}

/* A pair of counts has no body, and so cannot get between the pieces of a packet that the other side is
 * receiving. Its header has room for 48 bits of each count. */
static struct header counts_encode(struct ucx_counts counts)
{
    return (struct header){.lane = CONTROL_MESSAGE_COUNTS,
                           .slot = (uint32_t)(counts.sent >> 32 << HIGH_COUNT_BITS | counts.received >> 32),
                           .send_token = (uint32_t)counts.sent,
                           .receive_token = (uint32_t)counts.received};
}

static struct ucx_counts counts_decode(const struct header *header)
{
    uint64_t high_sent = header->slot >> HIGH_COUNT_BITS;
    uint64_t high_received = header->slot % (1 << HIGH_COUNT_BITS);
    return (struct ucx_counts){high_sent << 32 | header->send_token,
                               high_received << 32 | header->receive_token};
}

void ucx_endpoint_hear_control_message(struct peer *peer, const struct header *header, const void *body)
{
    struct connection *connection = connection_find(peer->process);
    if (!connection || connection->carrier == CARRIER_STREAM)
        return;
    struct ucx_endpoint *endpoint = ucx_endpoint_of(connection);
    if (header->lane == CONTROL_MESSAGE_COUNTS)
        endpoint->other_counts = counts_decode(header);
    else if (header->lane == CONTROL_MESSAGE_SWITCH)
        hear_switch(endpoint);
    else if (!endpoint->handle)
        hear_introduction(endpoint, header->slot, body);
}

static bool has_counts(const struct ucx_endpoint *endpoint, uint64_t sent, uint64_t received)
{
    return endpoint->count.sent == sent && endpoint->count.received == received;
}

/* A packet that is half written by now is one that the engine has given up on. */
bool ucx_endpoint_tell_counts(struct ucx_endpoint *endpoint)
{
    if (!endpoint->has_control_message &&
        !has_counts(endpoint, endpoint->own_counts.sent, endpoint->own_counts.received)) {
        endpoint->own_counts = endpoint->count;
        post_control_message(endpoint, counts_encode(endpoint->count), NULL, 0);
    }
    if (endpoint->has_control_message && endpoint->control_message.header.lane == CONTROL_MESSAGE_COUNTS)
        ucx_endpoint_send_control_message(endpoint);
    return !endpoint->has_control_message || is_behind_packet(endpoint);
}

bool ucx_endpoint_is_level(const struct ucx_endpoint *endpoint)
{
    return has_counts(endpoint, endpoint->other_counts.received, endpoint->other_counts.sent);
}

bool ucx_endpoint_is_drained(const struct ucx_endpoint *endpoint)
{
    return !endpoint || !endpoint->may_deliver || endpoint->count.received >= endpoint->other_counts.sent;
}

bool ucx_endpoint_is_sending(const struct ucx_endpoint *endpoint)
{
    return endpoint && endpoint->is_sending;
}

/* UCX may read the label and the packed data of an abandoned send, so those stay as long as the endpoint. */
void ucx_endpoint_stop_sending(struct ucx_endpoint *endpoint)
{
    if (!endpoint)
        return;
    endpoint->may_send = false;
    endpoint->has_control_message = false;
    timer_cancel(&endpoint->failure_check);
    ucx->abandon(&endpoint->flushing);
    ucx_endpoint_abandon_send(endpoint);
}

void ucx_endpoint_cut(struct ucx_endpoint *endpoint)
{
    if (!endpoint)
        return;
    ucx_endpoint_stop_sending(endpoint);
    endpoint->may_deliver = false;
    endpoint->is_cut = true;
    ucx_endpoint_drop_held_messages(endpoint);
    if (endpoint->handle)
        ucx->disconnect(endpoint->handle, endpoint->connection->is_on_this_host);
    endpoint->handle = NULL;
}

void ucx_endpoint_destroy(struct ucx_endpoint *endpoint)
{
    if (!endpoint)
        return;
    ucx_endpoint_cut(endpoint);
    if (endpoint->is_busy)
        list_remove(&ucx_busy_endpoints, &endpoint->busy);
    *slot_of(endpoint->id) = NULL;
    table.used--;
    endpoint->connection->ucx_endpoint = NULL;
    free(endpoint->packed);
    free(endpoint->fetched);
    free(endpoint);
}
