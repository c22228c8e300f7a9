/* Routes are tried with the fastest first, and among equals the likeliest, each a little after the one
 * before, and race until one finishes the handshake.
 *
 * A route lasts as an open connection does: until the host at its end has been silent for the link timeout.
 * An attempt that gets no answer is started again, since the kernel's own pauses grow longer than an outage.
 * The server itself has no time limit, as it may be computing or stopped. If its accept queue is full by
 * then, its kernel ignores connections just as a dead host would, so each new attempt also connects to the
 * address's ping port, where any answer is a sign of life.
 *
 * Silence is counted in checks and not read from the clock, so it leaves out the time for which this process
 * was stopped or outside MPI. */
#include "net/connect.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/common_settings.h"
#include "base/error.h"
#include "base/network_interfaces.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "os/clock.h"

#define HEAD_START (100 * MILLISECOND)
/* A pair keeps the route that wins, so a faster one gets time to find its neighbour on a network that is busy
 * starting. It gets little once it has lost a race, so that a dead network does not delay every connection.
 */
#define FASTER_HEAD_START (500 * MILLISECOND)
#define DOUBTFUL_HEAD_START (20 * MILLISECOND)
/* A route that has connected is nearly always the right one, to a server that is busy. */
#define CONNECTED_HEAD_START (5 * SECOND)
#define RETRY_PAUSE (10 * MILLISECOND)
#define CHECK_INTERVAL SECOND

/* A host resets a connection that its accept queue had no room to complete. Another service may reset them
 * all. */
enum { RESET_LIMIT = 3 };

enum { ATTEMPTS_PER_TIMEOUT = 4 };

struct route {
    struct connector *connector;
    enum { ROUTE_UNTRIED, ROUTE_CONNECTING, ROUTE_GREETING, ROUTE_INTERRUPTED, ROUTE_FAILED } state;
    const struct in6_addr *address; /* NULL for the local socket */
    int speed;                      /* of the slower of its two ends */
    int priority;
    struct handshake_socket attempt;
    int ping;                 /* the socket to the ping port, or -1 */
    const char *interruption; /* why the latest attempt failed, or NULL */
    uint32_t segments_received;
    int silent_checks;
    int resets;
};

struct connector {
    struct connection *connection;
    struct net_address net_address;
    struct timer next_attempt;
    struct timer next_check;
    char report[MPI_MAX_ERROR_STRING]; /* what was tried */
    int route_count;
    struct route routes[];
};

static bool has_fastest_lost; /* the latest race among routes of different speeds */

static void report(struct connector *connector, const struct in6_addr *address, const char *outcome)
{
    char text[INET6_ADDRSTRLEN] = "shared memory";
    if (address)
        address_print(address, text);
    size_t length = strlen(connector->report);
    snprintf(connector->report + length, sizeof connector->report - length, "%s%s (%s)", length ? ", " : "",
             text, outcome);
}

static void end_route(struct route *route)
{
    if (route->state == ROUTE_CONNECTING || route->state == ROUTE_GREETING)
        handshake_socket_close(&route->attempt);
    if (route->ping >= 0)
        close(route->ping);
    route->ping = -1;
    route->state = ROUTE_FAILED;
}

static void fail_route(struct route *route, const char *outcome)
{
    report(route->connector, route->address, outcome);
    end_route(route);
}

static void retry_route(struct route *route)
{
    end_route(route);
    route->state = ROUTE_UNTRIED;
    timer_set(&route->connector->next_attempt, RETRY_PAUSE);
}

/* The kernel gives these while a link or a route is down, too. */
static bool is_transient(int cause)
{
    return cause == ETIMEDOUT || cause == EHOSTUNREACH || cause == ENETUNREACH || cause == EHOSTDOWN ||
           cause == ENETDOWN || cause == EADDRNOTAVAIL;
}

/* The next check tries it again. */
static void interrupt_route(struct route *route, const char *outcome)
{
    end_route(route);
    route->state = ROUTE_INTERRUPTED;
    route->interruption = outcome;
}

static void interrupt_or_fail_route(struct route *route, int cause)
{
    bool is_reset = cause == ECONNRESET || cause == EPIPE;
    if (is_reset && route->resets++ < RESET_LIMIT)
        retry_route(route);
    else if (route->address && is_transient(cause))
        interrupt_route(route, strerror(cause));
    else
        fail_route(route, strerror(cause));
}

static void fail_route_for_greeting(struct route *route, enum greeting_result result)
{
    char text[128];
    if (result == GREETING_OTHER_VERSION) {
        snprintf(text, sizeof text,
                 "it speaks wire version %d, and this Dunlin %d; use one release for all processes",
                 route->attempt.handshake.arriving.version, WIRE_VERSION);
        fail_route(route, text);
    } else if (result == GREETING_REFUSAL) {
        fail_route(route, "a Dunlin process there refused the connection");
    } else if (result == GREETING_CLOSED && route->attempt.cause) {
        interrupt_or_fail_route(route, route->attempt.cause);
    } else if (result == GREETING_CLOSED) {
        fail_route(route, "closed without an answer");
    } else {
        fail_route(route, "something else answered");
    }
}

static void advance(struct connector *connector);

/* A greeting that cannot be sent shows in the next read, after whatever the server sent before it closed. */
static void send_hello(struct route *route)
{
    route->state = ROUTE_GREETING;
    if (handshake_socket_send(&route->attempt, STEP_HELLO)) {
        route->silent_checks = 0;
        timer_set(&route->connector->next_attempt, CONNECTED_HEAD_START);
    }
    if (watch_change(&route->attempt.watch, EPOLLIN) != MPI_SUCCESS)
        error_fatal("cannot watch a connection: %s", strerror(errno));
}

/* GREETING_VALID if that completes the handshake, and GREETING_INCOMPLETE if the server has more to send. */
static enum greeting_result answer_challenge(struct handshake_socket *attempt)
{
    if (handshake_socket_send(attempt, STEP_PROOF))
        return handshake_is_decided_here(&attempt->handshake) ? GREETING_VALID : GREETING_INCOMPLETE;
    bool has_server_closed = attempt->cause == EPIPE || attempt->cause == ECONNRESET;
    return has_server_closed ? GREETING_INCOMPLETE : GREETING_CLOSED;
}

static bool has_slower_rival(const struct route *route)
{
    return route->speed > route->connector->routes[route->connector->route_count - 1].speed;
}

static void note_winner(const struct route *route)
{
    const struct route *fastest = &route->connector->routes[route->connector->routes->address ? 0 : 1];
    address_worked(route->address);
    if (has_slower_rival(fastest))
        has_fastest_lost = route->speed < fastest->speed;
}

static void serve_route(struct watch *watch, uint32_t events)
{
    (void)events;
    struct route *route = CONTAINER_OF(watch, struct route, attempt.watch);
    struct handshake_socket *attempt = &route->attempt;
    if (route->state == ROUTE_CONNECTING) {
        send_hello(route);
        return;
    }
    enum greeting_result result = handshake_socket_receive(attempt);
    if (result == GREETING_VALID && attempt->handshake.other.step == STEP_CHALLENGE)
        result = answer_challenge(attempt);
    if (result == GREETING_VALID) {
        if (route->address)
            note_winner(route);
        connection_open(route->connector->connection, attempt);
    } else if (result == GREETING_AGAIN) {
        route->resets = 0;
        retry_route(route);
    } else if (result != GREETING_INCOMPLETE) {
        fail_route_for_greeting(route, result);
        advance(route->connector);
    }
}

/* The socket, which may still be connecting, or -1 with errno set. */
static int connect_route(const struct route *route, uint16_t port)
{
    union {
        union endpoint network;
        struct sockaddr_un local;
    } endpoint;
    socklen_t length = route->address
                           ? endpoint_make(&endpoint.network, route->address, port)
                           : local_endpoint_make(&endpoint.local, route->connector->net_address.secret);
    int descriptor;
    do
        descriptor = socket(endpoint.network.any.sa_family, SOCK_STREAM | SOCKET_FLAGS, 0);
    while (descriptor < 0 && raise_descriptor_limit());
    if (descriptor < 0)
        return -1;
    if (route->address)
        socket_keep_alive(descriptor, (int)settings.link_timeout);
    /* The kernel may pick this socket's own port from the range, and must still let a process listen there.
     */
    if (route->address && settings.ports)
        setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){true}, sizeof(int));
    if (connect(descriptor, &endpoint.network.any, length) == 0 || errno == EINPROGRESS)
        return descriptor;
    close(descriptor);
    return -1;
}

static int64_t head_start_of(const struct route *route)
{
    const struct connector *connector = route->connector;
    bool is_next_slower =
        route + 1 < connector->routes + connector->route_count && route[1].speed < route->speed;
    if (!is_next_slower)
        return HEAD_START;
    return has_fastest_lost ? DOUBTFUL_HEAD_START : FASTER_HEAD_START;
}

static void start_route(struct route *route)
{
    struct connector *connector = route->connector;
    struct watch watch = {connect_route(route, connector->net_address.port), serve_route};
    bool is_local = !route->address;
    route->segments_received = 0;
    route->interruption = NULL;
    if (watch.descriptor < 0) {
        if (is_local && errno == EAGAIN)
            retry_route(route);
        else if (is_local && errno == ECONNREFUSED)
            fail_route(route, "not on this host, or ended");
        else
            interrupt_or_fail_route(route, errno);
        return;
    }
    route->state = ROUTE_CONNECTING;
    if (!handshake_socket_start(&route->attempt, watch, EPOLLOUT, connector->net_address.secret, is_local))
        fail_route(route, strerror(route->attempt.cause));
    else if (!is_local && !interfaces_allow(watch.descriptor))
        interrupt_route(route, settings.tcp_interfaces ? "the way there is outside DUNLIN_TCP_INTERFACES"
                                                       : "the way there is outside DUNLIN_INTERFACES");
    else if (!is_local)
        timer_set(&connector->next_attempt, head_start_of(route));
    route->attempt.handshake.own.receiver = name_of(connector->connection->process);
}

static void give_up(const struct connector *connector)
{
    const struct net_address *net_address = &connector->net_address;
    char own[TRANSPORTS_TEXT_LIMIT];
    char other[TRANSPORTS_TEXT_LIMIT];
    if (net_address->port && settings_allow_network())
        connection_fail(connector->connection, "cannot be reached at port %d; tried %s", net_address->port,
                        connector->report);
    else if (settings_allow_network() &&
             transports_allow(net_address->transports, TRANSPORT_TCP | TRANSPORT_FABRICS))
        connection_fail(connector->connection, "cannot be reached, and has no network address; tried %s",
                        connector->route_count ? connector->report
                                               : "nothing, as DUNLIN_TRANSPORTS rules out shared memory");
    else
        connection_fail(
            connector->connection,
            "cannot be reached: DUNLIN_TRANSPORTS is %s there and %s for rank %d, and no transport "
            "that both allow leads there",
            transports_describe(net_address->transports, other),
            transports_describe(settings_named_transports(), own), boot.rank);
}

/* Starts one more route, or gives up when none is left. The network waits while the local socket may work. */
static void advance(struct connector *connector)
{
    bool is_any_left = false;
    for (int index = 0; index < connector->route_count; index++) {
        struct route *route = &connector->routes[index];
        bool was_untried = route->state == ROUTE_UNTRIED;
        if (was_untried)
            start_route(route);
        bool is_running = route->state != ROUTE_FAILED && route->state != ROUTE_INTERRUPTED;
        if (is_running && (was_untried || !route->address))
            return;
        is_any_left |= route->state != ROUTE_FAILED;
    }
    if (!is_any_left)
        give_up(connector);
}

static bool socket_is_connected(int socket)
{
    union endpoint remote;
    return getpeername(socket, &remote.any, &(socklen_t){sizeof remote}) == 0;
}

/* The port refuses, unless it lies in DUNLIN_PORTS and another process has had to take it. */
static bool was_ping_answered(const struct route *route)
{
    int cause;
    return route->ping >= 0 &&
           getsockopt(route->ping, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) == 0 &&
           (cause == ECONNREFUSED || socket_is_connected(route->ping));
}

/* The watch of such a route runs in this poll or the next. */
static bool is_ready(const struct route *route)
{
    short events = route->state == ROUTE_CONNECTING ? POLLOUT : POLLIN;
    return poll(&(struct pollfd){route->attempt.watch.descriptor, events, 0}, 1, 0) > 0;
}

/* A head start may have passed while this process was outside MPI. A route that has connected by then keeps
 * its lead. */
static void attempt_next(struct timer *timer)
{
    struct connector *connector = CONTAINER_OF(timer, struct connector, next_attempt);
    for (const struct route *route = connector->routes; route < connector->routes + connector->route_count;
         route++) {
        if (route->address && (route->state == ROUTE_CONNECTING || route->state == ROUTE_GREETING) &&
            is_ready(route)) {
            timer_set(timer, RETRY_PAUSE);
            return;
        }
    }
    advance(connector);
}

static void restart_route(struct route *route)
{
    end_route(route);
    start_route(route);
    if (route->state == ROUTE_CONNECTING)
        route->ping = connect_route(route, route->connector->net_address.ping_port);
}

/* The last attempt starts when the link timeout is over, so that any shorter outage is outlasted. */
static void check_route(struct route *route)
{
    bool is_greeting = route->state == ROUTE_GREETING;
    bool was_received = is_greeting
                            ? socket_has_received(route->attempt.watch.descriptor, &route->segments_received)
                            : was_ping_answered(route);
    route->silent_checks = was_received ? 0 : route->silent_checks + 1;
    int64_t time_left = settings.link_timeout * SECOND - route->silent_checks * CHECK_INTERVAL;
    bool is_attempt_over =
        route->silent_checks % maximum(settings.link_timeout / ATTEMPTS_PER_TIMEOUT, 1) == 0;
    if (route->state != ROUTE_INTERRUPTED && is_ready(route))
        return;
    if (time_left < 0)
        fail_route(route, route->interruption ? route->interruption : strerror(ETIMEDOUT));
    else if (time_left == 0 || route->state == ROUTE_INTERRUPTED || (!is_greeting && is_attempt_over))
        restart_route(route);
}

static void check_routes(struct timer *timer)
{
    struct connector *connector = CONTAINER_OF(timer, struct connector, next_check);
    bool has_any_failed = false;
    for (struct route *route = connector->routes; route < connector->routes + connector->route_count;
         route++) {
        if (route->address && route->state != ROUTE_UNTRIED && route->state != ROUTE_FAILED) {
            check_route(route);
            has_any_failed |= route->state == ROUTE_FAILED;
        }
    }
    timer_set(timer, CHECK_INTERVAL);
    if (has_any_failed)
        advance(connector);
}

static bool goes_before(const struct route *route, const struct route *other)
{
    if (!other->address)
        return false;
    return route->speed != other->speed ? route->speed > other->speed : route->priority > other->priority;
}

/* Among equals the other process's order stays. */
static void add_route(struct connector *connector, const struct in6_addr *address, int other_speed)
{
    struct route route = {.connector = connector, .address = address, .ping = -1};
    if (address) {
        route.speed = other_speed ? (int)minimum(other_speed, address_speed(address)) : 0;
        route.priority = address_priority(address);
    }
    int position = connector->route_count++;
    for (; position > 0 && goes_before(&route, &connector->routes[position - 1]); position--)
        connector->routes[position] = connector->routes[position - 1];
    connector->routes[position] = route;
}

/* A process with an address that this host lacks is elsewhere, and an address that both hosts have would lead
 * back to this one. */
static void plan_network_routes(struct connector *connector)
{
    const struct net_address *net_address = &connector->net_address;
    bool is_elsewhere = false;
    for (int index = 0; index < net_address->ips.count; index++)
        is_elsewhere |= !address_is_own(&net_address->ips.items[index]);
    for (int index = 0; index < net_address->ips.count; index++)
        if (!is_elsewhere || !address_is_own(&net_address->ips.items[index]))
            add_route(connector, &net_address->ips.items[index], net_address->ips.speeds[index]);
}

/* NULL, or why the process has no usable network address. */
static const char *read_packed_address(struct process process, struct net_address *net_address,
                                       char text[MPI_MAX_ERROR_STRING])
{
    int error = process.job == boot.job && !job_address(process) ? boot_look_up_address(process.rank, NULL)
                                                                 : MPI_SUCCESS;
    if (error) {
        error_explanation(error, text);
        return text;
    }
    if (!job_address(process))
        return "it has ended or disconnected";
    const char *flaw = net_address_decode(job_address(process), net_address);
    if (flaw)
        snprintf(text, MPI_MAX_ERROR_STRING, "its address %s", flaw);
    return flaw ? text : NULL;
}

void connector_start(struct connection *connection)
{
    struct net_address net_address;
    char text[MPI_MAX_ERROR_STRING];
    const char *obstacle = read_packed_address(connection->process, &net_address, text);
    struct connector *connector =
        obstacle ? NULL : calloc(1, sizeof *connector + (net_address.ips.count + 1) * sizeof(struct route));
    if (!connector) {
        connection_fail(connection, "cannot be reached: %s", obstacle ? obstacle : "out of memory");
        return;
    }
    connection->connector = connector;
    memcpy(connection->host, net_address.host, sizeof connection->host);
    connector->connection = connection;
    connector->net_address = net_address;
    connector->next_attempt.expire = attempt_next;
    connector->next_check.expire = check_routes;
    timer_set(&connector->next_check, CHECK_INTERVAL);
    if (net_address.shares_memory && settings_allow_transport("shm"))
        add_route(connector, NULL, 0);
    if (settings_allow_network())
        plan_network_routes(connector);
    advance(connector);
}

void connector_stop(struct connection *connection)
{
    struct connector *connector = connection->connector;
    if (!connector)
        return;
    for (int index = 0; index < connector->route_count; index++)
        end_route(&connector->routes[index]);
    timer_cancel(&connector->next_attempt);
    timer_cancel(&connector->next_check);
    free(connector);
    connection->connector = NULL;
}
