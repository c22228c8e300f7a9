/* Routes are tried in order of promise, each a little after the one before, and race until one finishes the
 * handshake. One that is connected but unanswered has no time limit: the callee may be computing. */
#include "transport/tcp/dial.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings.h"
#include "base/system.h"
#include "boot/boot.h"
#include "transport/tcp/interfaces.h"

#define HEAD_START (100 * MILLISECOND)
/* A route that has connected is nearly always the right one, to a callee that is busy. */
#define CONNECTED_HEAD_START (5 * SECOND)
#define REDIAL_PAUSE (10 * MILLISECOND)

struct route {
    struct dial *dial;
    enum { ROUTE_UNTRIED, ROUTE_CONNECTING, ROUTE_GREETING, ROUTE_FAILED } state;
    const struct in6_addr *address; /* NULL for the local socket */
    struct call call;
};

struct dial {
    struct tcp_channel *channel;
    struct contact contact;
    struct alarm next_attempt;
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
    alarm_set(&route->dial->next_attempt, REDIAL_PAUSE);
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
    } else if (hearing == HEARD_END) {
        fail_route(route, route->call.cause ? strerror(route->call.cause) : "closed without an answer");
    } else {
        fail_route(route, "something else answered");
    }
}

static void advance(struct dial *dial);

/* A greeting that cannot be sent shows in the next read, after whatever the callee said before it closed. */
static void say_hello(struct route *route)
{
    route->state = ROUTE_GREETING;
    if (call_say(&route->call, STEP_HELLO))
        alarm_set(&route->dial->next_attempt, CONNECTED_HEAD_START);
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
        channel_open(route->dial->channel, call);
    } else if (hearing == HEARD_AGAIN) {
        retry_route(route);
    } else if (hearing != HEARD_PART) {
        fail_route_on_hearing(route, hearing);
        advance(route->dial);
    }
}

/* The socket, which may still be connecting, or -1 with errno set. */
static int connect_route(const struct route *route)
{
    union {
        union endpoint network;
        struct sockaddr_un local;
    } endpoint;
    const struct contact *contact = &route->dial->contact;
    socklen_t length = route->address ? endpoint_make(&endpoint.network, route->address, contact->port)
                                      : local_endpoint_make(&endpoint.local, contact->secret);
    int descriptor;
    do
        descriptor = socket(endpoint.network.any.sa_family, SOCK_STREAM | SOCKET_FLAGS, 0);
    while (descriptor < 0 && raise_descriptor_limit());
    if (descriptor < 0)
        return -1;
    if (route->address)
        socket_set_timeout(descriptor, (int)settings.link_timeout, false);
    if (connect(descriptor, &endpoint.network.any, length) == 0 || errno == EINPROGRESS)
        return descriptor;
    close(descriptor);
    return -1;
}

static void start_route(struct route *route)
{
    struct dial *dial = route->dial;
    struct watch watch = {connect_route(route), hear_callee};
    bool is_local = !route->address;
    if (watch.descriptor < 0) {
        if (is_local && errno == EAGAIN)
            retry_route(route);
        else if (is_local && errno == ECONNREFUSED)
            fail_route(route, "not on this host, or ended");
        else
            fail_route(route, strerror(errno));
        return;
    }
    route->state = ROUTE_CONNECTING;
    if (!call_start(&route->call, watch, EPOLLOUT, dial->contact.secret, is_local))
        fail_route(route, strerror(route->call.cause));
    else if (!is_local && !interfaces_allow(watch.descriptor))
        fail_route(route, "the way there is outside DUNLIN_INTERFACES");
    else if (!is_local)
        alarm_set(&dial->next_attempt, HEAD_START);
    route->call.handshake.own.receiver = name_of(dial->channel->process);
}

static void give_up(const struct dial *dial)
{
    if (dial->route_count == 0)
        channel_fail(dial->channel, "cannot be reached: no transport that both may use leads there; see "
                                    "DUNLIN_TRANSPORTS, and whether its host has a network");
    else if (dial->contact.port)
        channel_fail(dial->channel, "cannot be reached at port %d; tried %s", dial->contact.port,
                     dial->report);
    else
        channel_fail(dial->channel, "cannot be reached, and has no network address; tried %s", dial->report);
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
        if (route->state != ROUTE_FAILED && (was_untried || !route->address))
            return;
        has_hope |= route->state != ROUTE_FAILED;
    }
    if (!has_hope)
        give_up(dial);
}

static void attempt_next(struct alarm *alarm)
{
    advance(CONTAINER_OF(alarm, struct dial, next_attempt));
}

static void add_route(struct dial *dial, const struct in6_addr *address)
{
    dial->routes[dial->route_count++] = (struct route){.dial = dial, .address = address};
}

/* A process with an address that this host lacks is elsewhere, and the addresses in common lead astray. */
static void plan_network_routes(struct dial *dial)
{
    const struct contact *contact = &dial->contact;
    bool is_elsewhere = false;
    for (int index = 0; index < contact->address_count; index++)
        is_elsewhere |= !address_is_own(&contact->addresses[index]);
    for (int promise = PROMISE_PROVEN; promise >= PROMISE_NONE; promise--) {
        for (int index = 0; index < contact->address_count; index++) {
            const struct in6_addr *address = &contact->addresses[index];
            if (address_promise(address) == promise && !(is_elsewhere && address_is_own(address)))
                add_route(dial, address);
        }
    }
}

/* NULL, or why the process has no usable card. */
static const char *read_card(struct process process, struct contact *contact, char text[MPI_MAX_ERROR_STRING])
{
    int error = process.job == boot.job && !job_card(process) ? boot_look_up_card(process.rank) : MPI_SUCCESS;
    if (error) {
        error_explanation(error, text);
        return text;
    }
    if (!job_card(process))
        return "it has ended or disconnected";
    const char *flaw = contact_decode(job_card(process), contact);
    if (flaw)
        snprintf(text, MPI_MAX_ERROR_STRING, "its address %s", flaw);
    return flaw ? text : NULL;
}

void dial_start(struct tcp_channel *channel)
{
    struct contact contact;
    char text[MPI_MAX_ERROR_STRING];
    const char *obstacle = read_card(channel->process, &contact, text);
    struct dial *dial =
        obstacle ? NULL : calloc(1, sizeof *dial + (contact.address_count + 1) * sizeof(struct route));
    if (!dial) {
        channel_fail(channel, "cannot be reached: %s", obstacle ? obstacle : "out of memory");
        return;
    }
    channel->dial = dial;
    memcpy(channel->host, contact.host, sizeof channel->host);
    dial->channel = channel;
    dial->contact = contact;
    dial->next_attempt.ring = attempt_next;
    if (contact.shares_memory && settings_allow_transport("shm"))
        add_route(dial, NULL);
    if (settings_allow_network())
        plan_network_routes(dial);
    advance(dial);
}

void dial_stop(struct tcp_channel *channel)
{
    struct dial *dial = channel->dial;
    if (!dial)
        return;
    for (int index = 0; index < dial->route_count; index++)
        end_route(&dial->routes[index]);
    alarm_cancel(&dial->next_attempt);
    free(dial);
    channel->dial = NULL;
}
