#include "net/connection.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/network_interfaces.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "net/connect.h"
#include "net/fabric_route.h"
#include "net/listener.h"
#include "node/node.h"
#include "os/clock.h"

enum { BUCKETS = 256, LIVENESS_CHECKS_PER_TIMEOUT = 8 };

/* With --with-ft, all ranks go by the launcher's announcement of a death, for other jobs too. */
#define TOLERANT_GRACE (10 * SECOND)

struct list open_connections;

static struct list table[BUCKETS];

static struct list *bucket_of(struct process process)
{
    return &table[(process.job->id.words[0] + process.rank) % BUCKETS];
}

static bool is_in_use(const struct connection *connection)
{
    return connection->is_needed || connection->process.job->peers[connection->process.rank];
}

struct connection *connection_find(struct process process)
{
    for (struct link *link = bucket_of(process)->first; link; link = link->next) {
        struct connection *connection = CONTAINER_OF(link, struct connection, bucket_link);
        if (connection->process.job == process.job && connection->process.rank == process.rank)
            return connection;
    }
    return NULL;
}

/* Frees what an earlier handshake has led to. */
static void clear(struct connection *connection)
{
    if (connection->endpoint)
        net_callbacks.fabric->destroy(connection->endpoint);
    connection->endpoint = NULL;
    frames_free(&connection->frames);
}

static void destroy(struct connection *connection)
{
    clear(connection);
    connector_stop(connection);
    fabric_route_stop(connection);
    timer_cancel(&connection->loss_timer);
    list_remove(bucket_of(connection->process), &connection->bucket_link);
    job_release(connection->process.job);
    free(connection->failure);
    free(connection);
}

int connection_explain_loss(const struct connection *connection, int error)
{
    return fail(error, "rank %d%s%s%s %s", connection->process.rank,
                connection->process.job == boot.job ? "" : " of another job", *connection->host ? " on " : "",
                connection->host,
                connection->failure ? connection->failure : "is lost, and memory ran out for the reason");
}

static void report_loss(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, loss_timer);
    if (!is_in_use(connection)) {
        destroy(connection);
        return;
    }
    int error = connection->state == CONNECTION_BROKEN ? MPI_ERR_PROC_ABORTED : MPI_ERR_OTHER;
    connection->state = CONNECTION_BROKEN;
    connection->is_lost = true;
    net_callbacks.process_lost(connection->process, connection_explain_loss(connection, error));
}

struct connection *connection_of(struct process process)
{
    struct connection *connection = connection_find(process);
    if (connection)
        return connection;
    connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (struct connection){.process = process, .loss_timer.expire = report_loss};
    job_retain(process.job);
    list_append(bucket_of(process), &connection->bucket_link);
    return connection;
}

static void disconnect(struct connection *connection, enum connection_state state)
{
    connection->state = state;
    if (connection->has_stream) {
        net_callbacks.stream->closed(connection);
        list_remove(&open_connections, &connection->open);
        stream_close(&connection->frames.stream);
    }
    if (connection->endpoint && state == CONNECTION_BROKEN)
        net_callbacks.fabric->cut(connection->endpoint);
    else if (connection->endpoint)
        net_callbacks.fabric->stop_sending(connection->endpoint);
}

/* After a failure to connect, the state stays until the loss is reported: the other process may yet connect.
 */
void connection_fail(struct connection *connection, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    free(connection->failure);
    if (vasprintf(&connection->failure, format, arguments) < 0)
        connection->failure = NULL;
    va_end(arguments);
    connector_stop(connection);
    if (connection->awaits_fabric)
        return;
    if (connection->state == CONNECTION_OPEN)
        disconnect(connection, CONNECTION_BROKEN);
    int64_t grace = connection->process.job == boot.job ? LAUNCHER_GRACE : 0;
    timer_set(&connection->loss_timer, boot.tolerates_faults ? TOLERANT_GRACE : grace);
}

void connection_close_in_order(struct connection *connection)
{
    bool has_exited = !connection->is_closing && connection->process.job == boot.job;
    disconnect(connection, has_exited ? CONNECTION_FINISHED : CONNECTION_IDLE);
    if (!is_in_use(connection) && connection->has_stream)
        destroy(connection);
}

static void fail_for_silence(struct connection *connection)
{
    connection_fail(connection,
                    "is lost: its host has not answered for %d seconds (DUNLIN_LINK_TIMEOUT), so it or the "
                    "network is down",
                    (int)settings.link_timeout);
}

/* The first message may be the one that was lost, and a rank of this job may be waiting for it. */
static void fail_for_encryption(struct connection *connection)
{
    connection->is_needed |= connection->process.job == boot.job;
    connection_fail(connection, "is lost: its encrypted connection has failed: %s",
                    stream_encryption_failure(&connection->frames.stream));
}

static void take_end(struct connection *connection)
{
    int cause = connection->frames.stream.cause;
    if (stream_encryption_failure(&connection->frames.stream))
        fail_for_encryption(connection);
    else if (connection->frames.has_received_done)
        connection_close_in_order(connection);
    else if (cause == 0 || cause == ECONNRESET || cause == EPIPE)
        connection_fail(connection, "is lost: it ended without finalizing");
    else if (cause == ETIMEDOUT)
        fail_for_silence(connection);
    else
        connection_fail(connection, "is lost: %s", strerror(cause));
}

enum arrival connection_serve(struct connection *connection)
{
    enum arrival arrival = frames_receive(&connection->frames);
    if (unlikely(arrival == ARRIVED_END)) {
        take_end(connection);
    } else if (unlikely(arrival == ARRIVED_GARBAGE)) {
        connection_fail(connection, "is lost: it sent bytes that are not Dunlin's protocol");
    } else if (unlikely(frames_are_queued(&connection->frames) || connection->is_closing)) {
        if (frames_flush(&connection->frames) && connection->is_closing) {
            connection_close_in_order(connection);
            return ARRIVED_END;
        }
    }
    return arrival;
}

bool connection_catch_up(struct connection *connection)
{
    enum arrival arrival;
    do
        arrival = connection_serve(connection);
    while (arrival == ARRIVED_SOME);
    return arrival == ARRIVED_NOTHING;
}

static void send_leave(struct connection *connection)
{
    if (!connection->has_sent_leave)
        frames_send_close(&connection->frames, CLOSE_LEAVE);
    connection->has_sent_leave = true;
}

static void close_message_arrived(struct frames *frames, enum close_message message)
{
    struct connection *connection = CONTAINER_OF(frames, struct connection, frames);
    if (message == CLOSE_STAY) {
        connection->has_sent_leave = false;
    } else if (message == CLOSE_DONE) {
        stream_quick_ack(&frames->stream);
    } else if (connection->has_sent_leave || !is_in_use(connection)) {
        send_leave(connection);
        connection->is_closing = true;
    } else {
        frames_send_close(frames, CLOSE_STAY);
    }
}

static void control_arrived(struct frames *frames, int type, const void *body, int64_t length)
{
    struct connection *connection = CONTAINER_OF(frames, struct connection, frames);
    if (connection->endpoint)
        net_callbacks.fabric->control_arrived(connection->endpoint, type, body, length);
}

static void take_events(struct watch *watch, uint32_t events)
{
    struct connection *connection = CONTAINER_OF(watch, struct connection, frames.stream.watch);
    stream_handle_events(&connection->frames.stream, events);
    net_callbacks.stream->is_ready(connection);
    connection_serve(connection);
}

/* The kernel's probes find a dead host only while the connection is idle. Silence is counted in liveness
 * checks and not read from the clock, so the time for which this process was stopped is not held against the
 * other. */
static void liveness_check(struct timer *timer)
{
    for (struct link *link = open_connections.first, *next; link; link = next) {
        struct connection *connection = CONTAINER_OF(link, struct connection, open);
        struct stream *stream = &connection->frames.stream;
        next = link->next;
        if (stream_is_local(stream))
            continue;
        if (socket_has_received(stream->watch.descriptor, &stream->segments_received))
            stream->silent_liveness_checks = 0;
        if (stream->silent_liveness_checks++ == LIVENESS_CHECKS_PER_TIMEOUT)
            fail_for_silence(connection);
        else
            timer_set_unless_pending(timer, settings.link_timeout * SECOND / LIVENESS_CHECKS_PER_TIMEOUT);
    }
}

static bool allows_tcp(const struct greeting *greeting)
{
    return transports_allow(greeting->settings.transports, TRANSPORT_TCP);
}

/* A fabric's shared memory is for peers that stay: UCX never unmaps one, nor ends what a dead one has begun.
 */
static bool is_unfit_for_fabric(const struct connection *connection)
{
    return connection->is_on_this_host && (connection->process.job != boot.job || boot.tolerates_faults);
}

/* Between the ranks of a host it carries packets only by name. For those that share memory it serves remote
 * access alone. */
bool connection_may_use_fabric(const struct connection *connection, enum fabric_offer own,
                               enum fabric_offer other)
{
    enum fabric_offer needed =
        connection->is_on_this_host && !node_is_local(connection->process) ? FABRIC_NAMED : FABRIC_ABLE;
    return !is_unfit_for_fabric(connection) && own >= needed && other >= needed;
}

static enum connection_carrier choose_carrier(const struct connection *connection,
                                              const struct handshake *handshake)
{
    const struct greeting *own = &handshake->own;
    const struct greeting *other = &handshake->other;
    bool may_use_tcp = allows_tcp(own) && allows_tcp(other);
    if (is_unfit_for_fabric(connection))
        return CARRIER_STREAM;
    if (!connection_may_use_fabric(connection, own->fabric_offer, other->fabric_offer))
        return may_use_tcp ? CARRIER_STREAM : CARRIER_NONE;
    return may_use_tcp ? CARRIER_STREAM_UNTIL_FABRIC_WORKS : CARRIER_FABRIC;
}

/* Nothing is left of an earlier stream. A rank of this job has had none, and may have greetings under way. */
static void start_afresh(struct connection *connection, const struct handshake_socket *attempt)
{
    if (connection->process.job != boot.job)
        clear(connection);
    fabric_route_stop(connection);
    timer_cancel(&connection->loss_timer);
    host_copy(connection->host, attempt->handshake.other.host, sizeof attempt->handshake.other.host);
    connection->frames = (struct frames){.process = connection->process,
                                         .close_message_arrived = close_message_arrived,
                                         .control_arrived = control_arrived};
    connection->has_sent_leave = false;
    connection->is_closing = false;
    connection->is_on_this_host = attempt->is_local || connection_stays_on_host(attempt->watch.descriptor);
    connection->carrier = choose_carrier(connection, &attempt->handshake);
    if (connection->carrier == CARRIER_STREAM)
        clear(connection);
}

/* As common_settings_conflict. */
static bool find_conflict(const struct connection *connection, const struct handshake *handshake,
                          char text[CONFLICT_TEXT_LIMIT])
{
    const struct common_settings *other = &handshake->other.settings;
    char lists[2][TRANSPORTS_TEXT_LIMIT];
    if (connection->carrier != CARRIER_NONE)
        return common_settings_conflict(
            other, connection->process.job == boot.job ? OF_THIS_JOB : OF_ANOTHER_JOB, boot.rank, text);
    snprintf(
        text, CONFLICT_TEXT_LIMIT,
        "cannot be reached: DUNLIN_TRANSPORTS is %s there and %s for rank %d, which rules out TCP, and only "
        "one of the two has started a fabric",
        transports_describe(other->transports, lists[0]),
        transports_describe(handshake->own.settings.transports, lists[1]), boot.rank);
    return true;
}

void connection_refuse(struct connection *connection, const char *conflict)
{
    fabric_route_stop(connection);
    connection->is_needed |= connection->process.job == boot.job;
    connection->state = CONNECTION_CONNECTING;
    connection_fail(connection, "%s", conflict);
}

static void become_open(struct connection *connection, bool has_stream)
{
    connector_stop(connection);
    listener_close_handshakes(connection->process);
    connection->state = CONNECTION_OPEN;
    connection->has_stream = has_stream;
}

void connection_open_on_fabric(struct connection *connection)
{
    become_open(connection, false);
    fabric_route_stop(connection);
    timer_cancel(&connection->loss_timer);
    connection->carrier = CARRIER_FABRIC;
}

void connection_open(struct connection *connection, struct handshake_socket *attempt)
{
    static struct timer liveness_check_timer = {.expire = liveness_check};
    char conflict[CONFLICT_TEXT_LIMIT];
    start_afresh(connection, attempt);
    if (handshake_socket_lacks_encryption(attempt, conflict) ||
        find_conflict(connection, &attempt->handshake, conflict)) {
        handshake_socket_close(attempt);
        connection_refuse(connection, conflict);
        return;
    }
    if (!handshake_socket_become_stream(attempt, &connection->frames.stream, take_events)) {
        connection->is_needed |= connection->process.job == boot.job;
        connection->state = CONNECTION_BROKEN;
        connection_fail(connection, "is lost: cannot set up its connection: %s", strerror(errno));
        return;
    }
    become_open(connection, true);
    list_append(&open_connections, &connection->open);
    if (connection->carrier != CARRIER_FABRIC)
        net_callbacks.stream->opened(connection);
    if (connection->carrier != CARRIER_STREAM)
        net_callbacks.fabric->stream_opened(connection);
    if (!stream_is_local(&connection->frames.stream))
        timer_set_unless_pending(&liveness_check_timer, 0);
}

void connection_connect(struct connection *connection)
{
    if (connection->state != CONNECTION_IDLE)
        return;
    connection->state = CONNECTION_CONNECTING;
    if (!fabric_route_start(connection) && !node_is_local(connection->process))
        connector_start(connection);
}

void connection_switch_to_fabric(struct connection *connection)
{
    if (connection->carrier == CARRIER_FABRIC)
        return;
    net_callbacks.stream->closed(connection);
    stream_set_watched(&connection->frames.stream, true);
    connection->carrier = CARRIER_FABRIC;
    fabric_route_has_worked(connection);
}

void connection_forget(struct connection *connection)
{
    /* Nothing can follow half a packet. */
    bool is_mid_packet = connection->frames.is_writing ||
                         (connection->endpoint && net_callbacks.fabric->is_sending(connection->endpoint));
    if (connection->state == CONNECTION_OPEN && is_mid_packet)
        disconnect(connection, CONNECTION_BROKEN);
    if (connection->state != CONNECTION_OPEN) {
        destroy(connection);
        return;
    }
    connection->frames.is_dropping = true;
    send_leave(connection);
}

void connection_drop_dead(struct connection *connection)
{
    while (connection->state == CONNECTION_OPEN && connection->has_stream &&
           frames_receive(&connection->frames) == ARRIVED_SOME)
        continue;
    if (connection->endpoint) {
        net_callbacks.fabric->catch_up();
        net_callbacks.fabric->cut(connection->endpoint);
    }
    if (connection->state == CONNECTION_OPEN)
        disconnect(connection, CONNECTION_BROKEN);
    connection->state = CONNECTION_BROKEN;
    connector_stop(connection);
    fabric_route_stop(connection);
    listener_close_handshakes(connection->process);
    timer_cancel(&connection->loss_timer);
}
