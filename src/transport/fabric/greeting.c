/* The handshake on the fabric. It shows that messages really pass in both directions, since a provider takes
 * a peer for reachable if its address looks right, as that of a host on a separate fabric does.
 *
 *     PROBE    is sent by a side that has the other's address, from the launcher or from their stream.
 *     ANSWER   says that a greeting has arrived. Each side sends one at most.
 *     ACCEPT   is an answer that opens the connection with no stream.
 *
 * A side that gets an answer has seen both directions work. If the pair has a stream by then, it says so
 * there after its last packet, and sends further ones over the fabric. Only the process that would send the
 * last greeting on a stream (net/handshake.h) may accept, and only while it has none, so the two never both
 * open.
 *
 * Nothing here has a time limit, which a peer that computes or is stopped would exceed.
 */
#include <stdlib.h>

#include "boot/boot.h"
#include "net/fabric_route.h"
#include "net/listener.h"
#include "os/large_stack.h"
#include "transport/fabric/endpoint.h"

enum fabric_step { FABRIC_PROBE, FABRIC_ANSWER, FABRIC_ACCEPT };

/* On a stream. The first has the endpoint's id and the address. */
enum control_type { CONTROL_FABRIC_ADDRESS, CONTROL_SWITCH };

/* A side's first greeting fills a packet of the largest size that RDMA has, which a network with too small an
 * MTU drops. */
enum { PADDED_LENGTH = 5 * KIB };

/* The address and the padding follow it. */
struct fabric_greeting {
    struct token signature; /* of the rest, with the receiver's secret, if its endpoint's id is not known */
    uint32_t step;
    uint32_t endpoint;
    uint32_t address_length;
    int32_t rank;
    char host[HOST_LIMIT];
    struct common_settings settings;
};

/* A provider must not be called while it delivers, so a greeting waits until it has returned. */
struct kept_greeting {
    struct link link;
    uint32_t endpoint;
    struct fabric_greeting greeting;
    uint8_t address[];
};

struct list fabric_greetings;

static struct token signature_of(struct fabric_greeting greeting, struct token secret)
{
    greeting.signature = (struct token){0};
    return siphash(secret, &greeting, sizeof greeting);
}

static void send_greeting(struct fabric_endpoint *endpoint, enum fabric_step step, const struct token *secret)
{
    struct fabric_greeting greeting = {.step = step,
                                       .endpoint = endpoint->id,
                                       .address_length = (uint32_t)own_fabric_address.length,
                                       .rank = boot.rank,
                                       .settings = common_settings_own()};
    host_copy(greeting.host, boot.host, sizeof boot.host);
    if (secret)
        greeting.signature = signature_of(greeting, *secret);
    size_t length = sizeof greeting + own_fabric_address.length;
    length = endpoint->has_greeted ? length : (size_t)maximum((int64_t)length, PADDED_LENGTH);
    char *data = calloc(1, length);
    if (!data)
        error_fatal("out of memory for a connection over %s", fabric_choice.library->title);
    memcpy(data, &greeting, sizeof greeting);
    memcpy(data + sizeof greeting, own_fabric_address.bytes, own_fabric_address.length);
    fabric_send_copy(endpoint, &(struct label){.endpoint = endpoint->other_id}, LABEL_GREETING, data, length);
    free(data);
    endpoint->has_greeted = true;
    endpoint->has_answered |= step != FABRIC_PROBE;
}

static bool is_on_same_network(struct reader address)
{
    return address.left > sizeof(uint64_t) &&
           memcmp(address.next, own_fabric_address.bytes, sizeof(uint64_t)) == 0;
}

struct connecting {
    struct fabric_endpoint *endpoint;
    struct reader address;
};

static int make_handle(void *argument)
{
    struct connecting *connecting = argument;
    struct fabric_endpoint *endpoint = connecting->endpoint;
    struct reader *address = &connecting->address;
    const char *failure = "it uses another library or another kind of network";
    if (is_on_same_network(*address))
        failure = provider->connect(address->next + sizeof(uint64_t), address->left - sizeof(uint64_t),
                                    endpoint->connection->is_on_this_host, endpoint, &endpoint->handle);
    if (failure)
        fabric_endpoint_fail(endpoint, failure);
    return 0;
}

static void learn_address(struct fabric_endpoint *endpoint, struct reader address)
{
    if (!endpoint->handle && !endpoint->failure[0] && !endpoint->is_cut)
        large_stack_call(make_handle, &(struct connecting){endpoint, address});
}

bool fabric_connect(struct connection *connection, struct reader address, struct token secret)
{
    if (!is_on_same_network(address))
        return false;
    struct fabric_endpoint *endpoint = fabric_endpoint_of(connection);
    learn_address(endpoint, address);
    if (!endpoint->has_greeted)
        send_greeting(endpoint, FABRIC_PROBE, &secret);
    fabric_endpoint_judge_again(endpoint);
    return true;
}

/* On a stream */

void fabric_stream_opened(struct connection *connection)
{
    struct fabric_endpoint *endpoint = fabric_endpoint_of(connection);
    struct writer body = {0};
    put_number(&body, (int32_t)endpoint->id);
    put_raw(&body, own_fabric_address.bytes, own_fabric_address.length);
    if (body.failed)
        error_fatal("out of memory for a connection over %s", fabric_choice.library->title);
    frames_send_control(&connection->frames, CONTROL_FABRIC_ADDRESS, body.bytes, body.length);
    free(body.bytes);
    fabric_endpoint_make_busy(endpoint);
    fabric_endpoint_judge_again(endpoint);
}

static void take_address(struct fabric_endpoint *endpoint, struct reader body)
{
    endpoint->other_id = (uint32_t)get_number(&body, INT32_MIN, INT32_MAX);
    learn_address(endpoint, body);
    if (!endpoint->has_greeted)
        send_greeting(endpoint, FABRIC_PROBE, NULL);
}

/* The other side sends over the fabric from now on, so a failure that left the pair to TCP counts again. */
static void start_delivering(struct fabric_endpoint *endpoint)
{
    endpoint->is_proven = true;
    endpoint->may_deliver = true;
    fabric_endpoint_make_busy(endpoint);
    fabric_endpoint_judge_again(endpoint);
}

void fabric_control_arrived(struct fabric_endpoint *endpoint, int type, const void *body, int64_t length)
{
    if (type == CONTROL_SWITCH)
        start_delivering(endpoint);
    else if (type == CONTROL_FABRIC_ADDRESS)
        take_address(endpoint, reader_of(body, length));
}

/* The other side delivers nothing from the fabric before it has received the switch. */
bool fabric_advance_switch(struct fabric_endpoint *endpoint)
{
    struct connection *connection = endpoint->connection;
    if (!endpoint->is_proven || endpoint->failure[0] || connection->state != CONNECTION_OPEN) {
        endpoint->is_switching = false;
        return false;
    }
    if (!endpoint->is_switching) {
        connection_switch_to_fabric(connection);
        frames_send_control(&connection->frames, CONTROL_SWITCH, NULL, 0);
    }
    endpoint->is_switching = connection->frames.is_writing;
    fabric_endpoint_set_attached(endpoint, !endpoint->is_switching);
    return endpoint->is_attached;
}

/* On the fabric */

void fabric_keep_greeting(uint32_t endpoint, const void *data, size_t length)
{
    struct fabric_greeting greeting;
    if (length < sizeof greeting)
        return;
    memcpy(&greeting, data, sizeof greeting);
    if (greeting.address_length > length - sizeof greeting)
        return;
    struct kept_greeting *kept = malloc(sizeof *kept + greeting.address_length);
    if (!kept)
        error_fatal("out of memory for a connection over %s", fabric_choice.library->title);
    *kept = (struct kept_greeting){.endpoint = endpoint, .greeting = greeting};
    memcpy(kept->address, (const char *)data + sizeof greeting, greeting.address_length);
    list_append(&fabric_greetings, &kept->link);
}

/* NULL if it is forged or unwanted. Only a rank of this job greets without the id. */
static struct fabric_endpoint *addressee_of(const struct kept_greeting *kept)
{
    const struct fabric_greeting *greeting = &kept->greeting;
    if (kept->endpoint)
        return fabric_endpoint_find(kept->endpoint);
    if (!tokens_are_equal(greeting->signature, signature_of(*greeting, own_net_address.secret)) ||
        greeting->rank < 0 || greeting->rank >= boot.job->size)
        return NULL;
    struct connection *connection = fabric_route_admit(greeting->rank);
    return connection ? fabric_endpoint_of(connection) : NULL;
}

static void open_without_stream(struct fabric_endpoint *endpoint)
{
    connection_open_on_fabric(endpoint->connection);
    start_delivering(endpoint);
    fabric_endpoint_set_attached(endpoint, true);
}

/* A conflict of settings is answered too, so that both sides report it. */
static void take_greeting(struct fabric_endpoint *endpoint, const struct kept_greeting *kept)
{
    const struct fabric_greeting *greeting = &kept->greeting;
    struct connection *connection = endpoint->connection;
    endpoint->other_id = greeting->endpoint;
    learn_address(endpoint, reader_of(kept->address, greeting->address_length));
    endpoint->is_proven |= greeting->step != FABRIC_PROBE;
    bool may_open = fabric_route_may_open(connection, greeting->host, &greeting->settings);
    bool accepts =
        may_open && endpoint->is_proven && !endpoint->failure[0] && fabric_route_is_decided_here(connection);
    if (accepts || !endpoint->has_answered)
        send_greeting(endpoint, accepts ? FABRIC_ACCEPT : FABRIC_ANSWER, NULL);
    if (accepts || (may_open && greeting->step == FABRIC_ACCEPT))
        open_without_stream(endpoint);
    fabric_endpoint_make_busy(endpoint);
}

bool fabric_serve_greetings(void)
{
    for (struct link *link; (link = fabric_greetings.first);) {
        struct kept_greeting *kept = CONTAINER_OF(link, struct kept_greeting, link);
        list_remove(&fabric_greetings, link);
        struct fabric_endpoint *endpoint = addressee_of(kept);
        if (endpoint && !endpoint->is_cut)
            take_greeting(endpoint, kept);
        free(kept);
    }
    return true;
}
