/* Starts UCX, and sends the engine's packets as its messages. */
#include "transport/ucx/ucx.h"

#include <limits.h>
#include <stdlib.h>

#include "boot/boot.h"
#include "boot/install_path.h"
#include "os/large_stack.h"
#include "os/system.h"
#include "transport/tcp/tcp.h"
#include "transport/ucx/devices.h"
#include "transport/ucx/endpoint.h"
#include "transport/ucx/load.h"

enum { PACKED_PIECE = 128 * KIB, POLLS_TO_CATCH_UP = 256 };

const struct ucx_module *ucx;
struct ucx_worker ucx_worker;

static struct {
    bool was_tried;
    enum ucx_offer offer;
    const char *failure;
    struct watch watch;

    int sends_under_way;
    bool is_flushing;
} state;

/* The poll that follows does the work. */
static void wake_only(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
}

static const char *start(void)
{
    static char folder[PATH_MAX];
    if (install_path("lib/dunlin", folder) != MPI_SUCCESS)
        return "the library cannot find its own folder";
    const char *failure = ucx_load(folder, ucx_endpoint_take_message, &ucx, &ucx_worker);
    if (failure)
        return failure;
    state.watch = (struct watch){ucx_worker.descriptor, wake_only};
    return watch_start(&state.watch, EPOLLIN | EPOLLET) ? "UCX's descriptor cannot be watched" : NULL;
}

static int try_to_start(void *unused)
{
    (void)unused;
    state.failure = start();
    if (!state.failure)
        state.offer = ucx_is_named() ? UCX_NAMED : UCX_ABLE;
    return 0;
}

enum ucx_offer ucx_own_offer(void)
{
    if (state.was_tried)
        return state.offer;
    state.was_tried = true;
    if (ucx_is_named() || (!settings.transports && host_lists_rdma_device()))
        large_stack_call(try_to_start, NULL);
    return state.offer;
}

static void start_message(struct ucx_endpoint *endpoint, const struct transmission *transmission)
{
    const struct payload *body = &transmission->body;
    const char *data = body->address;
    int64_t bytes = body->bytes;
    if (body->layout) {
        bytes = minimum(bytes - transmission->progress, PACKED_PIECE);
        data = endpoint->packed = malloc(bytes + 1);
        if (!data)
            error_fatal("out of memory for packing a message");
        payload_read(body, transmission->progress, endpoint->packed, bytes);
    }
    endpoint->label.endpoint = endpoint->other_id;
    endpoint->label.sequence = (uint32_t)endpoint->count.sent;
    endpoint->label.packet_length = body->bytes;
    endpoint->label.header = transmission->header;
    endpoint->sending = ucx->send(endpoint->handle, &endpoint->label, sizeof endpoint->label, data, bytes,
                                  bytes > UCX_EAGER_LIMIT);
    endpoint->bytes_sending = bytes;
    endpoint->is_sending = true;
    endpoint->needs_flush = true;
    state.sends_under_way++;
}

void ucx_endpoint_abandon_send(struct ucx_endpoint *endpoint)
{
    ucx->abandon(&endpoint->sending);
    state.sends_under_way -= endpoint->is_sending;
    endpoint->is_sending = false;
}

/* False while it is under way, and if it has failed. */
static bool finish_message(struct ucx_endpoint *endpoint, struct transmission *transmission)
{
    if (!ucx->is_done(&endpoint->sending))
        return false;
    endpoint->is_sending = false;
    state.sends_under_way--;
    free(endpoint->packed);
    endpoint->packed = NULL;
    if (endpoint->sending.failure) {
        ucx_endpoint_fail(endpoint, endpoint->sending.failure);
        return false;
    }
    transmission->progress += endpoint->bytes_sending;
    endpoint->count.sent++;
    return true;
}

static int transmit(void *argument)
{
    struct peer *peer = argument;
    struct connection *connection = peer->link;
    if (connection->state != CONNECTION_OPEN || connection->carrier == CARRIER_STREAM ||
        connection->said_leave)
        return tcp_transport.send(peer);
    struct ucx_endpoint *endpoint =
        connection->ucx_endpoint ? connection->ucx_endpoint : ucx_endpoint_of(connection);
    if (unlikely(connection->carrier != CARRIER_UCX)) {
        /* A control message goes between two packets, even those of a stream that never pauses. It may be the
         * switch. */
        if (peer->transmission.progress == 0 && !ucx_endpoint_send_control_message(endpoint))
            return false;
        if (connection->carrier != CARRIER_UCX)
            return tcp_transport.send(peer);
    }
    if (!endpoint->may_send)
        return false;
    if (unlikely(connection->frames.said_done) && !frames_withdraw_excuse(&connection->frames))
        return false;
    do {
        if (!endpoint->is_sending)
            start_message(endpoint, &peer->transmission);
        if (!finish_message(endpoint, &peer->transmission))
            return false;
    } while (peer->transmission.progress < peer->transmission.body.bytes);
    return true;
}

/* UCX chooses its protocols at the first send of each kind, with about 15 KiB of stack. */
static bool ucx_send(struct peer *peer)
{
    return large_stack_call(transmit, peer);
}

static bool differ_in_tag_at_most(const struct header *one, const struct header *other)
{
    return one->kind == other->kind && one->lane == other->lane && one->generation == other->generation &&
           one->slot == other->slot && one->source == other->source;
}

static bool ucx_send_at_once(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    const struct connection *connection = peer->link;
    struct ucx_endpoint *endpoint = connection->ucx_endpoint;
    if (unlikely(!endpoint || !endpoint->may_send || endpoint->is_sending || connection->frames.said_done ||
                 !differ_in_tag_at_most(header, &endpoint->label.header)))
        return false;
    struct brief_label label = {endpoint->other_id, (uint32_t)endpoint->count.sent, header->tag};
    if (unlikely(!ucx->send_at_once(endpoint->handle, &label, sizeof label, body, length)))
        return false;
    endpoint->count.sent++;
    endpoint->needs_flush = true;
    return true;
}

static int make_progress(void *unused)
{
    (void)unused;
    bool has_progressed = ucx->progress();
    if (ucx_busy_endpoints.first)
        has_progressed |= ucx_endpoints_serve_busy();
    return has_progressed;
}

/* UCX answers a new connection from inside its progress call, with over 26 KiB of stack. */
static bool ucx_poll(void)
{
    return ucx_has_had_endpoints && large_stack_call(make_progress, NULL);
}

/* The limit keeps the other endpoints' traffic from holding the caller. */
void ucx_endpoint_catch_up(struct ucx_endpoint *endpoint)
{
    for (int polls = 0; endpoint && polls < POLLS_TO_CATCH_UP && ucx_poll(); polls++)
        continue;
}

static int ucx_open(void)
{
    if (ucx_is_named() && ucx_own_offer() == UCX_UNABLE)
        return fail(MPI_ERR_OTHER, "DUNLIN_TRANSPORTS names ucx, but %s", state.failure);
    return MPI_SUCCESS;
}

static bool ucx_attach(struct peer *peer)
{
    return ucx_own_offer() != UCX_UNABLE && tcp_transport.attach(peer);
}

/* Over UCX's tcp a flush ends only when the other side polls, which it may never do again once it has
 * finalized. But then it has told its pair of counts, or, if it is of another job, wants nothing more. */
static bool is_flush_needless(const struct ucx_endpoint *endpoint)
{
    const struct connection *connection = endpoint->connection;
    return connection->process.job == boot.job ? ucx_endpoint_is_level(endpoint)
                                               : connection->frames.heard_done;
}

/* A flush that fails has met a peer that is gone. */
static bool flush_endpoint(struct ucx_endpoint *endpoint)
{
    if (!endpoint->may_send || is_flush_needless(endpoint)) {
        ucx->abandon(&endpoint->flushing);
        return true;
    }
    if (endpoint->needs_flush && ucx->is_done(&endpoint->flushing)) {
        endpoint->flushing = ucx->flush(endpoint->handle);
        endpoint->needs_flush = false;
    }
    return ucx->is_done(&endpoint->flushing) && !endpoint->needs_flush;
}

/* A send that UCX has completed needs this process to live, but not to poll, so only the library's last flush
 * waits. It goes endpoint by endpoint: UCX's flush of a whole worker waits for ever for a peer that has left
 * its shared memory, and over tcp not even until the bytes have left the host. */
static bool ucx_is_flushed(bool is_last)
{
    bool are_flushed = true;
    struct ucx_endpoint *endpoint;
    for (uint32_t slot = 0; is_last && (endpoint = ucx_endpoint_next(&slot));) {
        if (endpoint->connection->state == CONNECTION_OPEN && endpoint->connection->process.job == boot.job)
            are_flushed &= ucx_endpoint_tell_counts(endpoint);
        are_flushed &= flush_endpoint(endpoint);
    }
    state.is_flushing = !are_flushed;
    return are_flushed;
}

/* Not every UCX transport wakes a sender when it has room again. */
static int64_t ucx_prepare_sleep(void)
{
    if (!ucx_has_had_endpoints)
        return FOREVER;
    if (!ucx->arm())
        return 0;
    return state.sends_under_way > 0 || state.is_flushing || ucx_busy_endpoints.first ? MILLISECOND : FOREVER;
}

const struct transport ucx_transport = {
    .name = "ucx",
    .eager_limit = UCX_EAGER_LIMIT,
    .deserves_own_polls = true,
    .open = ucx_open,
    .attach = ucx_attach,
    .send = ucx_send,
    .send_at_once = ucx_send_at_once,
    .poll = ucx_poll,
    .hear = ucx_endpoint_hear_control_message,
    .is_flushed = ucx_is_flushed,
    .prepare_sleep = ucx_prepare_sleep,
};
