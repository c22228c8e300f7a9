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
    const char *failure = ucx_load(folder, ucx_line_take_message, &ucx, &ucx_worker);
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

static void start_message(struct ucx_line *line, const struct transmission *transmission)
{
    const struct payload *body = &transmission->body;
    const char *data = body->address;
    int64_t bytes = body->bytes;
    if (body->layout) {
        bytes = minimum(bytes - transmission->progress, PACKED_PIECE);
        data = line->packed = malloc(bytes + 1);
        if (!data)
            error_fatal("out of memory for packing a message");
        payload_read(body, transmission->progress, line->packed, bytes);
    }
    line->label.line = line->other_id;
    line->label.sequence = (uint32_t)line->count.sent;
    line->label.packet_length = body->bytes;
    line->label.header = transmission->header;
    line->sending =
        ucx->send(line->endpoint, &line->label, sizeof line->label, data, bytes, bytes > UCX_EAGER_LIMIT);
    line->bytes_sending = bytes;
    line->is_sending = true;
    line->needs_flush = true;
    state.sends_under_way++;
}

void ucx_line_abandon_send(struct ucx_line *line)
{
    ucx->abandon(&line->sending);
    state.sends_under_way -= line->is_sending;
    line->is_sending = false;
}

/* False while it is under way, and if it has failed. */
static bool finish_message(struct ucx_line *line, struct transmission *transmission)
{
    if (!ucx->is_done(&line->sending))
        return false;
    line->is_sending = false;
    state.sends_under_way--;
    free(line->packed);
    line->packed = NULL;
    if (line->sending.failure) {
        ucx_line_fail(line, line->sending.failure);
        return false;
    }
    transmission->progress += line->bytes_sending;
    line->count.sent++;
    return true;
}

static int transmit(void *argument)
{
    struct peer *peer = argument;
    struct tcp_channel *channel = peer->link;
    if (channel->state != CHANNEL_OPEN || channel->carrier == CARRIER_STREAM || channel->said_leave)
        return tcp_transport.send(peer);
    struct ucx_line *line = channel->ucx_line ? channel->ucx_line : ucx_line_of(channel);
    if (unlikely(channel->carrier != CARRIER_UCX)) {
        /* A memo goes between two packets, even those of a stream that never pauses. It may be the switch. */
        if (peer->transmission.progress == 0 && !ucx_line_send_memo(line))
            return false;
        if (channel->carrier != CARRIER_UCX)
            return tcp_transport.send(peer);
    }
    if (!line->may_send)
        return false;
    if (unlikely(channel->frames.said_done) && !frames_withdraw_excuse(&channel->frames))
        return false;
    do {
        if (!line->is_sending)
            start_message(line, &peer->transmission);
        if (!finish_message(line, &peer->transmission))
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
    const struct tcp_channel *channel = peer->link;
    struct ucx_line *line = channel->ucx_line;
    if (unlikely(!line || !line->may_send || line->is_sending || channel->frames.said_done ||
                 !differ_in_tag_at_most(header, &line->label.header)))
        return false;
    struct brief_label label = {line->other_id, (uint32_t)line->count.sent, header->tag};
    if (unlikely(!ucx->send_at_once(line->endpoint, &label, sizeof label, body, length)))
        return false;
    line->count.sent++;
    line->needs_flush = true;
    return true;
}

static int make_progress(void *unused)
{
    (void)unused;
    bool has_progressed = ucx->progress();
    if (ucx_busy_lines.first)
        has_progressed |= ucx_lines_serve_busy();
    return has_progressed;
}

/* UCX answers a new connection from inside its progress call, with over 26 KiB of stack. */
static bool ucx_poll(void)
{
    return ucx_has_had_lines && large_stack_call(make_progress, NULL);
}

/* The limit keeps the other lines' traffic from holding the caller. */
void ucx_line_catch_up(struct ucx_line *line)
{
    for (int polls = 0; line && polls < POLLS_TO_CATCH_UP && ucx_poll(); polls++)
        continue;
}

static int ucx_open(void)
{
    if (ucx_is_named() && ucx_own_offer() == UCX_UNABLE)
        return fail(MPI_ERR_OTHER, "DUNLIN_TRANSPORTS names ucx, but %s", state.failure);
    return MPI_SUCCESS;
}

static bool ucx_adopt(struct peer *peer)
{
    return ucx_own_offer() != UCX_UNABLE && tcp_transport.adopt(peer);
}

/* Over UCX's tcp a flush ends only when the other side polls, which it may never do again once it has
 * finalized. But then it has told its tally, or, if it is of another job, wants nothing more. */
static bool is_flush_needless(const struct ucx_line *line)
{
    const struct tcp_channel *channel = line->channel;
    return channel->process.job == boot.job ? ucx_line_is_level(line) : channel->frames.heard_done;
}

/* A flush that fails has met a peer that is gone. */
static bool flush_line(struct ucx_line *line)
{
    if (!line->may_send || is_flush_needless(line)) {
        ucx->abandon(&line->flushing);
        return true;
    }
    if (line->needs_flush && ucx->is_done(&line->flushing)) {
        line->flushing = ucx->flush(line->endpoint);
        line->needs_flush = false;
    }
    return ucx->is_done(&line->flushing) && !line->needs_flush;
}

/* A send that UCX has completed needs this process to live, but not to poll, so only the library's last flush
 * waits. It goes line by line: UCX's flush of a whole worker waits for ever for a peer that has left its
 * shared memory, and over tcp not even until the bytes have left the host. */
static bool ucx_is_flushed(bool is_last)
{
    bool are_flushed = true;
    struct ucx_line *line;
    for (uint32_t slot = 0; is_last && (line = ucx_line_next(&slot));) {
        if (line->channel->state == CHANNEL_OPEN && line->channel->process.job == boot.job)
            are_flushed &= ucx_line_tell_tally(line);
        are_flushed &= flush_line(line);
    }
    state.is_flushing = !are_flushed;
    return are_flushed;
}

/* Not every UCX transport wakes a sender when it has room again. */
static int64_t ucx_drowse(void)
{
    if (!ucx_has_had_lines)
        return FOREVER;
    if (!ucx->arm())
        return 0;
    return state.sends_under_way > 0 || state.is_flushing || ucx_busy_lines.first ? MILLISECOND : FOREVER;
}

const struct transport ucx_transport = {
    .name = "ucx",
    .eager_limit = UCX_EAGER_LIMIT,
    .deserves_own_polls = true,
    .open = ucx_open,
    .adopt = ucx_adopt,
    .send = ucx_send,
    .send_at_once = ucx_send_at_once,
    .poll = ucx_poll,
    .hear = ucx_line_hear_memo,
    .is_flushed = ucx_is_flushed,
    .drowse = ucx_drowse,
};
