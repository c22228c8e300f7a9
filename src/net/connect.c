/* Routes are tried in order of promise, each a little after the one before, and race until one finishes the
 * handshake.
 *
 * A route lasts as an open connection does: until the host at its end has been silent for the link timeout.
 * An attempt that gets no answer is started again, since the kernel's own pauses grow longer than an outage.
 * The callee itself has no time limit, as it may be computing or stopped. If its accept queue is full by
 * then, its kernel ignores calls just as a dead host would, so each new attempt also calls the network
 * address's ping port, where the refusal is a sign of life.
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
/* A route that has connected is nearly always the right one, to a callee that is busy. */
#define CONNECTED_HEAD_START (5 * SECOND)
#define REDIAL_PAUSE (10 * MILLISECOND)
#define CHECK_INTERVAL SECOND

/* A host resets a call that its accept queue had no room to complete. Another service may reset them all. */
enum { RESET_LIMIT = 3 };

enum { ATTEMPTS_PER_TIMEOUT = 4 };

struct route {
    struct dial *dial;
    enum { ROUTE_UNTRIED, ROUTE_CONNECTING, ROUTE_GREETING, ROUTE_INTERRUPTED, ROUTE_FAILED } state;
    const struct in6_addr *address; /* NULL for the local socket */
    struct call call;
    int ping;                 /* the socket that calls the ping port, or -1 */
    const char *interruption; /* why the latest attempt failed, or NULL */
    uint32_t segments_heard;
    int silent_checks;
    int resets;
};

struct dial {
    struct connection *connection;
    struct net_address net_address;
    struct timer next_attempt;
    struct timer next_check;
    char report[MPI_MAX_ERROR_STRING]; /* what was tried */
    int route_count;
    struct route routes[];
};

static void report(struct dial *dial, const struct in6_addr *address, const char *outcome)
{
    char text[INET6_ADDRSTRLEN] = "shared memory";
    if (address)
        address_print(address, text);
    size_t length = strlen(dial->report);
    snprintf(dial->report + length, sizeof dial->report - length, "%s%s (%s)", length ? ", " : "", text,
             outcome);
}

static void end_route(struct route *route)
{
    if (route->state == ROUTE_CONNECTING || route->state == ROUTE_GREETING)
        call_end(&route->call);
    if (route->ping >= 0)
        close(route->ping);
    route->ping = -1;
    route->state = ROUTE_FAILED;
}

static void fail_route(struct route *route, const char *outcome)
{
    report(route->dial, route->address, outcome);
    end_route(route);
}

static void retry_route(struct route *route)
{
    end_route(route);
    route->state = ROUTE_UNTRIED;
    timer_set(&route->dial->next_attempt, REDIAL_PAUSE);
}

/* The kernel gives these while a link or a route is down, too. */
static bool may_pass(int cause)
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
    else if (route->address && may_pass(cause))
        interrupt_route(route, strerror(cause));
    else
        fail_route(route, strerror(cause));
}

static void fail_route_on_hearing(struct route *route, enum hearing hearing)
{
    char text[128];
    if (hearing == HEARD_OTHER_VERSION) {
        snprintf(text, sizeof text,
                 "it speaks wire version %d, and this Dunlin %d; use one release for all processes",
                 route->call.handshake.arriving.version, WIRE_VERSION);
        fail_route(route, text);
    } else if (hearing == HEARD_REFUSAL) {
        fail_route(route, "a Dunlin process there refused the call");
    } else if (hearing == HEARD_END && route->call.cause) {
        interrupt_or_fail_route(route, route->call.cause);
    } else if (hearing == HEARD_END) {
        fail_route(route, "closed without an answer");
    } else {
        fail_route(route, "something else answered");
    }
}

static void advance(struct dial *dial);

/* A greeting that cannot be sent shows in the next read, after whatever the callee said before it closed. */
static void say_hello(struct route *route)
{
    route->state = ROUTE_GREETING;
    if (call_say(&route->call, STEP_HELLO)) {
        route->silent_checks = 0;
        timer_set(&route->dial->next_attempt, CONNECTED_HEAD_START);
    }
    if (watch_change(&route->call.watch, EPOLLIN) != MPI_SUCCESS)
        error_fatal("cannot watch a connection: %s", strerror(errno));
}

/* HEARD_VALID if that completes the handshake, and HEARD_PART if the callee has more to say. */
static enum hearing answer_challenge(struct call *call)
{
    if (call_say(call, STEP_PROOF))
        return handshake_has_last_word(&call->handshake) ? HEARD_VALID : HEARD_PART;
    bool has_callee_closed = call->cause == EPIPE || call->cause == ECONNRESET;
    return has_callee_closed ? HEARD_PART : HEARD_END;
}

static void hear_callee(struct watch *watch, uint32_t events)
{
    (void)events;
    struct route *route = CONTAINER_OF(watch, struct route, call.watch);
    struct call *call = &route->call;
    if (route->state == ROUTE_CONNECTING) {
        say_hello(route);
        return;
    }
    enum hearing hearing = call_hear(call);
    if (hearing == HEARD_VALID && call->handshake.other.step == STEP_CHALLENGE)
        hearing = answer_challenge(call);
    if (hearing == HEARD_VALID) {
        if (route->address)
            address_worked(route->address);
        connection_open(route->dial->connection, call);
    } else if (hearing == HEARD_AGAIN) {
        route->resets = 0;
        retry_route(route);
    } else if (hearing != HEARD_PART) {
        fail_route_on_hearing(route, hearing);
        advance(route->dial);
    }
}

/* The socket, which may still be connecting, or -1 with errno set. */
static int connect_route(const struct route *route, uint16_t port)
{
    union {
        union endpoint network;
        struct sockaddr_un local;
    } endpoint;
    socklen_t length = route->address ? endpoint_make(&endpoint.network, route->address, port)
                                      : local_endpoint_make(&endpoint.local, route->dial->net_address.secret);
    int descriptor;
    do
        descriptor = socket(endpoint.network.any.sa_family, SOCK_STREAM | SOCKET_FLAGS, 0);
    while (descriptor < 0 && raise_descriptor_limit());
    if (descriptor < 0)
        return -1;
    if (route->address)
        socket_keep_alive(descriptor, (int)settings.link_timeout);
    if (connect(descriptor, &endpoint.network.any, length) == 0 || errno == EINPROGRESS)
        return descriptor;
    close(descriptor);
    return -1;
}

static void start_route(struct route *route)
{
    struct dial *dial = route->dial;
    struct watch watch = {connect_route(route, dial->net_address.port), hear_callee};
    bool is_local = !route->address;
    route->segments_heard = 0;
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
    if (!call_start(&route->call, watch, EPOLLOUT, dial->net_address.secret, is_local))
        fail_route(route, strerror(route->call.cause));
    else if (!is_local && !interfaces_allow(watch.descriptor))
        interrupt_route(route, "the way there is outside DUNLIN_INTERFACES");
    else if (!is_local)
        timer_set(&dial->next_attempt, HEAD_START);
    route->call.handshake.own.receiver = name_of(dial->connection->process);
}

static void give_up(const struct dial *dial)
{
    const struct net_address *net_address = &dial->net_address;
    char own[TRANSPORTS_TEXT_LIMIT];
    char other[TRANSPORTS_TEXT_LIMIT];
    if (net_address->port && settings_allow_network())
        connection_fail(dial->connection, "cannot be reached at port %d; tried %s", net_address->port,
                        dial->report);
    else if (settings_allow_network() &&
             transports_allow(net_address->transports, TRANSPORT_TCP | TRANSPORT_UCX))
        connection_fail(dial->connection, "cannot be reached, and has no network address; tried %s",
                        dial->route_count ? dial->report
                                          : "nothing, as DUNLIN_TRANSPORTS rules out shared memory");
    else
        connection_fail(
            dial->connection,
            "cannot be reached: DUNLIN_TRANSPORTS is %s there and %s for rank %d, and no transport "
            "that both allow leads there",
            transports_describe(net_address->transports, other),
            transports_describe(settings_named_transports(), own), boot.rank);
}

/* Starts one more route, or gives up when none is left. The network waits while the local socket may work. */
static void advance(struct dial *dial)
{
    bool has_hope = false;
    for (int index = 0; index < dial->route_count; index++) {
        struct route *route = &dial->routes[index];
        bool was_untried = route->state == ROUTE_UNTRIED;
        if (was_untried)
            start_route(route);
        bool is_running = route->state != ROUTE_FAILED && route->state != ROUTE_INTERRUPTED;
        if (is_running && (was_untried || !route->address))
            return;
        has_hope |= route->state != ROUTE_FAILED;
    }
    if (!has_hope)
        give_up(dial);
}

static void attempt_next(struct timer *timer)
{
    advance(CONTAINER_OF(timer, struct dial, next_attempt));
}

static bool was_ping_refused(const struct route *route)
{
    int cause = 0;
    return route->ping >= 0 &&
           getsockopt(route->ping, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) == 0 &&
           cause == ECONNREFUSED;
}

/* The watch of such a call runs in this poll or the next. */
static bool has_news(const struct route *route)
{
    short events = route->state == ROUTE_CONNECTING ? POLLOUT : POLLIN;
    return poll(&(struct pollfd){route->call.watch.descriptor, events, 0}, 1, 0) > 0;
}

static void restart_route(struct route *route)
{
    end_route(route);
    start_route(route);
    if (route->state == ROUTE_CONNECTING)
        route->ping = connect_route(route, route->dial->net_address.ping_port);
}

/* The last attempt starts when the link timeout is over, so that any shorter outage is outlasted. */
static void check_route(struct route *route)
{
    bool is_greeting = route->state == ROUTE_GREETING;
    bool was_heard = is_greeting ? socket_was_heard(route->call.watch.descriptor, &route->segments_heard)
                                 : was_ping_refused(route);
    route->silent_checks = was_heard ? 0 : route->silent_checks + 1;
    int64_t time_left = settings.link_timeout * SECOND - route->silent_checks * CHECK_INTERVAL;
    bool is_attempt_over =
        route->silent_checks % maximum(settings.link_timeout / ATTEMPTS_PER_TIMEOUT, 1) == 0;
    if (route->state != ROUTE_INTERRUPTED && has_news(route))
        return;
    if (time_left < 0)
        fail_route(route, route->interruption ? route->interruption : strerror(ETIMEDOUT));
    else if (time_left == 0 || route->state == ROUTE_INTERRUPTED || (!is_greeting && is_attempt_over))
        restart_route(route);
}

static void check_routes(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, next_check);
    bool has_any_failed = false;
    for (struct route *route = dial->routes; route < dial->routes + dial->route_count; route++) {
        if (route->address && route->state != ROUTE_UNTRIED && route->state != ROUTE_FAILED) {
            check_route(route);
            has_any_failed |= route->state == ROUTE_FAILED;
        }
    }
    timer_set(timer, CHECK_INTERVAL);
    if (has_any_failed)
        advance(dial);
}

static void add_route(struct dial *dial, const struct in6_addr *address)
{
    dial->routes[dial->route_count++] = (struct route){.dial = dial, .address = address, .ping = -1};
}

/* A process with an address that this host lacks is elsewhere, and the addresses in common lead astray. */
static void plan_network_routes(struct dial *dial)
{
    const struct net_address *net_address = &dial->net_address;
    bool is_elsewhere = false;
    for (int index = 0; index < net_address->ips.count; index++)
        is_elsewhere |= !address_is_own(&net_address->ips.items[index]);
    for (int promise = PROMISE_PROVEN; promise >= PROMISE_NONE; promise--) {
        for (int index = 0; index < net_address->ips.count; index++) {
            const struct in6_addr *address = &net_address->ips.items[index];
            if (address_promise(address) == promise && !(is_elsewhere && address_is_own(address)))
                add_route(dial, address);
        }
    }
}

/* NULL, or why the process has no usable network address. */
static const char *read_packed_address(struct process process, struct net_address *net_address,
                                       char text[MPI_MAX_ERROR_STRING])
{
    int error =
        process.job == boot.job && !job_address(process) ? boot_look_up_address(process.rank) : MPI_SUCCESS;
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

void dial_start(struct connection *connection)
{
    struct net_address net_address;
    char text[MPI_MAX_ERROR_STRING];
    const char *obstacle = read_packed_address(connection->process, &net_address, text);
    struct dial *dial =
        obstacle ? NULL : calloc(1, sizeof *dial + (net_address.ips.count + 1) * sizeof(struct route));
    if (!dial) {
        connection_fail(connection, "cannot be reached: %s", obstacle ? obstacle : "out of memory");
        return;
    }
    connection->dial = dial;
    memcpy(connection->host, net_address.host, sizeof connection->host);
    dial->connection = connection;
    dial->net_address = net_address;
    dial->next_attempt.ring = attempt_next;
    dial->next_check.ring = check_routes;
    timer_set(&dial->next_check, CHECK_INTERVAL);
    if (net_address.shares_memory && settings_allow_transport("shm"))
        add_route(dial, NULL);
    if (settings_allow_network())
        plan_network_routes(dial);
    advance(dial);
}

void dial_stop(struct connection *connection)
{
    struct dial *dial = connection->dial;
    if (!dial)
        return;
    for (int index = 0; index < dial->route_count; index++)
        end_route(&dial->routes[index]);
    timer_cancel(&dial->next_attempt);
    timer_cancel(&dial->next_check);
    free(dial);
    connection->dial = NULL;
}
