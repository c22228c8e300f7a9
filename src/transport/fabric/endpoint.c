/* The table of endpoints, their polling, and how they fail and end. */
#include "transport/fabric/endpoint.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/siphash.h"
#include "net/fabric_route.h"
#include "net/listener.h"
#include "node/node.h"
#include "os/clock.h"

enum { FIRST_SLOTS = 2 };

struct list fabric_busy_endpoints;

/* An endpoint's slot is the low bits of its id. Ids count up and skip the slots in use, so a message for an
 * endpoint that has ended would have to be late by 2^32 ids to reach another. They start at a secret number,
 * so a stray message of another job finds none. */
static struct {
    struct fabric_endpoint **endpoints;
    uint32_t slots; /* a power of two, and at least twice `used` */
    uint32_t used;
    uint32_t last_id;
} table;

static struct fabric_endpoint **slot_of(uint32_t id)
{
    return &table.endpoints[id & (table.slots - 1)];
}

struct fabric_endpoint *fabric_endpoint_find(uint32_t id)
{
    struct fabric_endpoint *endpoint = table.endpoints ? *slot_of(id) : NULL;
    return endpoint && endpoint->id == id ? endpoint : NULL;
}

struct fabric_endpoint *fabric_endpoint_next(uint32_t *slot)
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
    for (uint32_t slot = 0; (endpoint = fabric_endpoint_next(&slot));)
        endpoints[endpoint->id & (slots - 1)] = endpoint;
    free(table.endpoints);
    table.endpoints = endpoints;
    table.slots = slots;
    return true;
}

/* No endpoint has the id 0, which a greeting has while it knows none. */
static bool enter_in_table(struct fabric_endpoint *endpoint)
{
    if (!table.endpoints)
        table.last_id = (uint32_t)siphash(own_net_address.secret, "endpoint", strlen("endpoint")).words[0];
    if (2 * table.used >= table.slots && !grow_table())
        return false;
    do
        endpoint->id = ++table.last_id;
    while (endpoint->id == 0 || *slot_of(endpoint->id));
    *slot_of(endpoint->id) = endpoint;
    table.used++;
    return true;
}

void fabric_endpoint_make_busy(struct fabric_endpoint *endpoint)
{
    if (!endpoint->is_busy)
        list_append(&fabric_busy_endpoints, &endpoint->busy);
    endpoint->is_busy = true;
}

/* An endpoint to a rank that shares memory with this one serves remote access alone. */
void fabric_endpoint_set_attached(struct fabric_endpoint *endpoint, bool is_attached)
{
    if (endpoint->is_attached == is_attached)
        return;
    endpoint->is_attached = is_attached;
    endpoint->may_send = is_attached && !endpoint->failure[0];
    if (node_is_local(endpoint->connection->process))
        return;
    fabric_counters.connections += is_attached;
    if (fabric_peer_of(endpoint))
        transport_callbacks.choose_again(fabric_peer_of(endpoint));
}

bool fabric_serve_busy_endpoints(void)
{
    bool has_progressed = false;
    for (struct link *link = fabric_busy_endpoints.first, *next; link; link = next) {
        struct fabric_endpoint *endpoint = CONTAINER_OF(link, struct fabric_endpoint, busy);
        if (unlikely(!endpoint->is_attached))
            has_progressed |= fabric_advance_switch(endpoint);
        has_progressed |= fabric_complete_sends(endpoint);
        has_progressed |= fabric_complete_accesses(endpoint);
        has_progressed |= fabric_deliver_early_messages(endpoint);
        next = link->next;
        endpoint->is_busy = endpoint->is_switching || (endpoint->send_count > 0 && endpoint->may_send) ||
                            endpoint->accesses.first;
        if (!endpoint->is_busy)
            list_remove(&fabric_busy_endpoints, link);
    }
    return has_progressed;
}

static void lose(const struct fabric_endpoint *endpoint)
{
    connection_fail(endpoint->connection, "is lost: %s", endpoint->failure);
}

/* A stream that has received DONE gets as long to end as a silent host would. That time is counted in steps,
 * so a job that is stopped does not use it up. */
static void judge_by_stream(struct fabric_endpoint *endpoint)
{
    struct connection *connection = endpoint->connection;
    bool is_needed = connection->carrier == CARRIER_FABRIC || endpoint->may_deliver;
    if (!is_needed || !connection_catch_up(connection))
        return;
    if (connection->frames.has_received_done && endpoint->seconds_waited++ < settings.link_timeout)
        timer_set(&endpoint->failure_check, SECOND);
    else
        lose(endpoint);
}

/* A provider fails in the same way whether its peer has died, or has finalized and exited. */
static void judge_failure(struct timer *timer)
{
    struct fabric_endpoint *endpoint = CONTAINER_OF(timer, struct fabric_endpoint, failure_check);
    struct connection *connection = endpoint->connection;
    fabric_catch_up();
    if (connection->state != CONNECTION_OPEN)
        fabric_route_fail(connection, endpoint->failure);
    else if (connection->has_stream)
        judge_by_stream(endpoint);
    else if (fabric_has_received_done(endpoint) || fabric_has_sent_done(endpoint))
        connection_close_in_order(connection);
    else
        lose(endpoint);
}

void fabric_endpoint_judge_again(struct fabric_endpoint *endpoint)
{
    if (endpoint->failure[0])
        timer_set_unless_pending(&endpoint->failure_check, 0);
}

void fabric_endpoint_fail(struct fabric_endpoint *endpoint, const char *reason)
{
    endpoint->may_send = false;
    if (!endpoint->failure[0])
        snprintf(endpoint->failure, sizeof endpoint->failure, "%s", reason);
    fabric_endpoint_judge_again(endpoint);
}

/* No packet has the kind of `last_sent`, so the first has a whole label. */
struct fabric_endpoint *fabric_endpoint_of(struct connection *connection)
{
    if (connection->endpoint)
        return connection->endpoint;
    struct fabric_endpoint *endpoint = malloc(sizeof *endpoint);
    if (endpoint)
        *endpoint = (struct fabric_endpoint){.connection = connection,
                                             .sent = FIRST_COUNT,
                                             .received = FIRST_COUNT,
                                             .last_sent.kind = PACKET_KINDS,
                                             .failure_check.expire = judge_failure};
    if (!endpoint || !enter_in_table(endpoint))
        error_fatal("out of memory for a connection over %s", fabric_choice.library->title);
    connection->endpoint = endpoint;
    return endpoint;
}

static void stop(struct fabric_endpoint *endpoint, bool has_ended_in_order)
{
    endpoint->is_switching = false;
    fabric_endpoint_set_attached(endpoint, false);
    timer_cancel(&endpoint->failure_check);
    provider->abandon(&endpoint->finalization.flush);
    fabric_abandon_sends(endpoint, has_ended_in_order);
}

void fabric_endpoint_stop_sending(struct fabric_endpoint *endpoint)
{
    stop(endpoint, true);
}

/* The handle closes before the engine learns that a get has failed, since only that frees the buffer. */
void fabric_endpoint_cut(struct fabric_endpoint *endpoint)
{
    if (endpoint->handle)
        provider->disconnect(endpoint->handle);
    endpoint->handle = NULL;
    endpoint->may_deliver = false;
    endpoint->is_cut = true;
    stop(endpoint, false);
    fabric_fail_accesses(endpoint);
    fabric_drop_early_messages(endpoint);
}

void fabric_endpoint_destroy(struct fabric_endpoint *endpoint)
{
    fabric_endpoint_cut(endpoint);
    if (endpoint->is_busy)
        list_remove(&fabric_busy_endpoints, &endpoint->busy);
    *slot_of(endpoint->id) = NULL;
    table.used--;
    for (int index = 0; index < FABRIC_SEND_DEPTH; index++)
        free(endpoint->sends[index].packed);
    free(endpoint);
}
