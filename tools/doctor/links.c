/* The links from this host to the others.
 *
 * First all carry messages at once, so any number of dead ones cost one timeout. Then those that work are
 * timed in rounds, in each of which the hosts pair off. In a large cluster, every link carries a short
 * message, but only those of a few rounds carry long ones and are timed.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "doctor/doctor.h"

enum { ROUND_LIMIT = 16, FAILURES_TO_EXPLAIN = 3, WAY_LIMIT = 8, WAY_BYTES = 160 };

/* The other checks of a host may wait this long for Slurm and the GPUs. */
enum { HOST_CHECK_SECONDS = 60 };

/* One that fits a network's packet, one that goes ahead of its receive, and one that waits for it. */
enum { SHORT_BYTES = 61, MIDDLE_BYTES = 12007, LONG_BYTES = MIB + 13, MESSAGES = 3 };
static const int message_bytes[MESSAGES] = {SHORT_BYTES, MIDDLE_BYTES, LONG_BYTES};

enum { TAG_GREETING = 1, TAG_DATA, TAG_READY };

struct greeting {
    char host[MPI_MAX_PROCESSOR_NAME];
    unsigned char data[SHORT_BYTES];
};

enum readiness { NOT_READY, READY, READY_ON_FABRIC };

/* The memory of a request that never completes is never freed. */
struct route {
    int partner;
    bool is_sampled;
    MPI_Request requests[MESSAGES][2];
    struct greeting greeting;
    unsigned char *long_data;
    int own_readiness;
    int readiness;

    enum link_state state;
    char failure[MPI_MAX_ERROR_STRING];
    struct speed speed;
    char way[WAY_BYTES];
};

static struct route *routes;
static int route_count;

static bool works(const struct route *route)
{
    return route->state <= LINK_WORKS_WITH_WINDOWS;
}

static void fail_route(struct route *route, enum link_state state, const char *reason)
{
    if (!works(route))
        return;
    route->state = state;
    if (route->greeting.host[0] && state != LINK_CORRUPTS)
        snprintf(route->failure, sizeof route->failure, "%s %s", route->greeting.host, reason);
    else
        snprintf(route->failure, sizeof route->failure, "the host of rank %d %s", route->partner, reason);
}

static void take_error(struct route *route, enum link_state state, int error)
{
    char text[MPI_MAX_ERROR_STRING];
    if (!error || !works(route))
        return;
    route->state = state;
    /* An error's text is the latest of its class, which may be about another peer. */
    int loss = MPI_Iprobe(route->partner, TAG_GREETING, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    snprintf(route->failure, sizeof route->failure, "%s", cause_of(loss ? loss : error, text));
}

/* The library's own explanation of a dead link is better, and comes after DUNLIN_LINK_TIMEOUT. */
static unsigned patience(void)
{
    return (unsigned)settings.link_timeout + 3;
}

/* Both ranks send first, so that both learn of a dead link. */
static void start_swap(struct route *route, int message, int tag, const void *outgoing, void *incoming,
                       int bytes)
{
    MPI_Request *requests = route->requests[message];
    guard_begin(3 * patience(), "routes", "the transport hangs or crashes as it calls rank %d",
                route->partner);
    take_error(route, LINK_FAILS,
               MPI_Irecv(incoming, bytes, MPI_BYTE, route->partner, tag, MPI_COMM_WORLD, &requests[0]));
    take_error(route, LINK_FAILS,
               MPI_Isend(outgoing, bytes, MPI_BYTE, route->partner, tag, MPI_COMM_WORLD, &requests[1]));
    guard_end();
}

static int count_pending(struct route *route)
{
    int pending = 0;
    for (int message = 0; message < MESSAGES; message++)
        for (int side = 0; side < 2 && works(route); side++) {
            int is_done = true;
            take_error(route, LINK_FAILS,
                       MPI_Test(&route->requests[message][side], &is_done, MPI_STATUS_IGNORE));
            pending += !is_done;
        }
    return works(route) ? pending : 0;
}

/* Until all have completed or failed, or none has for that long. */
static void await_routes(struct route *first, int count, unsigned seconds)
{
    double deadline = 0;
    guard_begin(3 * patience(), "routes", "the transport hangs or crashes while it waits for other hosts");
    for (int before = -1, pending;; before = pending) {
        bool is_late = MPI_Wtime() > deadline;
        guard_renew();
        pending = 0;
        for (int index = 0; index < count; index++)
            pending += count_pending(&first[index]);
        if (pending == 0 || (pending == before && is_late))
            break;
        if (pending != before)
            deadline = MPI_Wtime() + seconds;
        else
            usleep(200);
    }
    guard_end();
}

static void start_checks(struct route *route, const struct greeting *greeting, const unsigned char *data)
{
    for (int message = 0; message < MESSAGES; message++)
        route->requests[message][0] = route->requests[message][1] = MPI_REQUEST_NULL;
    start_swap(route, 0, TAG_GREETING, greeting, &route->greeting, sizeof *greeting);
    if (!route->is_sampled)
        return;
    route->long_data = calloc(1, MIDDLE_BYTES + LONG_BYTES);
    if (!route->long_data)
        error_fatal("out of memory");
    for (int message = 1, start = 0; message < MESSAGES; start += message_bytes[message++])
        start_swap(route, message, TAG_DATA, data + start, route->long_data + start, message_bytes[message]);
}

static void judge_checks(struct route *route)
{
    bool has_greeted = route->requests[0][0] == MPI_REQUEST_NULL;
    route->greeting.host[sizeof route->greeting.host - 1] = '\0';
    if (count_pending(route) > 0 && (!has_greeted || !route->is_sampled))
        fail_route(route, LINK_FAILS, "does not answer");
    else if (count_pending(route) > 0)
        fail_route(
            route, LINK_FAILS_LONG_MESSAGES,
            "answers short messages but not long ones; see whether all hosts and switches have the same MTU");
    else if (!pattern_holds(route->greeting.data, SHORT_BYTES, route->partner) ||
             (route->is_sampled &&
              !pattern_holds(route->long_data, MIDDLE_BYTES + LONG_BYTES, route->partner)))
        fail_route(route, LINK_CORRUPTS, "sent data that arrived changed");
}

/* In round R, host N meets host R - N. The routes are in the order of the rounds. */
static void plan_routes(void)
{
    routes = calloc(host_count, sizeof *routes);
    if (!routes)
        error_fatal("out of memory");
    for (int round = 0; round < host_count; round++) {
        int partner = 2 * ((round - own_rank / 2 + host_count) % host_count);
        if (partner != own_rank)
            routes[route_count++] = (struct route){
                .partner = partner, .is_sampled = round * ROUND_LIMIT % host_count < ROUND_LIMIT};
    }
}

void check_links(void)
{
    static struct greeting greeting;
    static unsigned char data[MIDDLE_BYTES + LONG_BYTES];
    plan_routes();
    memcpy(greeting.host, own_host, sizeof own_host);
    pattern_fill(greeting.data, SHORT_BYTES, own_rank);
    pattern_fill(data, sizeof data, own_rank);
    for (int index = 0; index < route_count; index++)
        start_checks(&routes[index], &greeting, data);
    await_routes(routes, route_count, patience());
    for (int index = 0; index < route_count; index++)
        judge_checks(&routes[index]);
}

static bool is_on_fabric(const struct route *route)
{
    return fabric_title() && strcmp(library_says("peer_transport", route->partner).text,
                                    library_says("fabric_library", MPI_PROC_NULL).text) == 0;
}

/* The calls that follow block, so both ends must have found the link sound, and have time for it. */
static void meet(struct route *route)
{
    route->own_readiness = !works(route) ? NOT_READY : is_on_fabric(route) ? READY_ON_FABRIC : READY;
    start_swap(route, 0, TAG_READY, &route->own_readiness, &route->readiness, sizeof route->readiness);
    await_routes(route, 1, 2 * patience() + HOST_CHECK_SECONDS);
    if (count_pending(route) > 0)
        fail_route(route, LINK_FAILS, "has stopped answering");
    else if (route->readiness == NOT_READY)
        fail_route(route, LINK_FAILS_LONG_MESSAGES, "did not get this host's messages intact");
}

static void try_route(struct route *route)
{
    const char *host = route->greeting.host;
    guard_begin(3 * patience(), "routes", "messages to and from %s hang or crash", host);
    take_error(route, LINK_FAILS, measure_speed(route->partner, &route->speed));
    if (works(route) && route->own_readiness == READY_ON_FABRIC && route->readiness == READY_ON_FABRIC) {
        bool is_intact = false;
        guard_begin(3 * patience(), "routes", "one-sided operations on %s hang or crash", host);
        route->state = LINK_WORKS_WITH_WINDOWS;
        take_error(route, LINK_FAILS_WINDOWS, try_window(route->partner, &is_intact));
        if (!is_intact)
            fail_route(route, LINK_CORRUPTS, "and this one get wrong data from one-sided operations");
    }
    guard_end();
}

static void describe_way(struct route *route)
{
    struct value transport = library_says("peer_transport", route->partner);
    struct value device = library_says("peer_device", route->partner);
    const char *encryption = library_says("peer_encryption", route->partner).text[0] ? " (encrypted)" : "";
    snprintf(route->way, sizeof route->way, "%.16s%s%.120s%s", transport.text, device.text[0] ? " on " : "",
             device.text, encryption);
}

static void report_routes(int reached)
{
    const struct route *slowest = NULL;
    int failures = 0;
    for (const struct route *route = routes; route < routes + route_count; route++) {
        if (!works(route) && failures++ < FAILURES_TO_EXPLAIN)
            report(VERDICT_BROKEN, "routes", "%s", route->failure);
        if (works(route) && route->is_sampled &&
            (!slowest || route->speed.gigabytes_per_second < slowest->speed.gigabytes_per_second))
            slowest = route;
    }
    if (!slowest)
        return;
    bool is_slow = speed_is_below(slowest->speed, LEAST_BETWEEN_HOSTS);
    report(is_slow ? VERDICT_SLOW : VERDICT_OK, "routes",
           "reach %d of %d other hosts; the slowest is %s, at %.1f us and %.2f GB/s%s", reached, route_count,
           slowest->greeting.host, slowest->speed.microseconds, slowest->speed.gigabytes_per_second,
           is_slow ? "; DUNLIN_INTERFACES can choose another network" : "");
}

static void report_fabric(int reached)
{
    int on_fabric = 0;
    for (const struct route *route = routes; route < routes + route_count; route++)
        on_fabric += works(route) && is_on_fabric(route);
    const char *title = fabric_title();
    if (on_fabric == reached)
        report(VERDICT_OK, "fabric", "%s carries the traffic to all %d of them", title, reached);
    else
        report(
            VERDICT_SLOW, "fabric",
            "%s carries the traffic to %d of them, and TCP to %d, which have no %s or did not answer over it",
            title, on_fabric, reached - on_fabric, title);
}

/* For the links that get no record of their own. */
static void report_transports(void)
{
    struct {
        const char *way;
        int count;
    } ways[WAY_LIMIT] = {0};
    for (const struct route *route = routes; route < routes + route_count; route++) {
        int index = 0;
        while (index < WAY_LIMIT && ways[index].way && strcmp(ways[index].way, route->way) != 0)
            index++;
        if (index < WAY_LIMIT && works(route)) {
            ways[index].way = route->way;
            ways[index].count++;
        }
    }
    for (int index = 0; index < WAY_LIMIT && ways[index].way; index++)
        report(VERDICT_OK, "transports", "%s leads to %d of the other hosts", ways[index].way,
               ways[index].count);
}

bool examine_links(void)
{
    int reached = 0;
    for (struct route *route = routes; route < routes + route_count; route++) {
        if (route->is_sampled)
            meet(route);
        if (route->is_sampled && works(route))
            try_route(route);
        describe_way(route);
        reached += works(route);
        if (route->is_sampled || !works(route))
            printf(RECORD_LINK "\t%d\t%d\t%d\t%g\t%g\t%s\n", own_rank / 2, route->partner / 2, route->state,
                   route->speed.microseconds, route->speed.gigabytes_per_second, route->way);
    }
    report_routes(reached);
    if (reached > 0 && fabric_title())
        report_fabric(reached);
    if (host_count > ROUND_LIMIT)
        report_transports();
    return reached == route_count;
}
