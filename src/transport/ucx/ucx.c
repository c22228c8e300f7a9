#include "transport/ucx/ucx.h"

#include <limits.h>
#include <stdlib.h>

#include "base/settings.h"
#include "base/system.h"
#include "boot/install.h"
#include "transport/tcp/polling.h"
#include "transport/tcp/tcp.h"
#include "transport/ucx/line.h"
#include "transport/ucx/load.h"

/* A line's id is its slot, and above that a count that tells it from the slot's earlier lines. */
enum { SLOT_BITS = 20, PACKED_PIECE = 128 * KIB };

const struct ucx_module *ucx;

static struct {
    bool was_tried;
    enum ucx_offer offer;
    const char *failure;
    struct ucx_worker worker;
    struct watch watch;

    struct ucx_line **lines;
    uint32_t slots;
    uint32_t lines_made;
    struct list busy;

    int sends_under_way;
    bool needs_flush;
    struct ucx_operation flushing;
} state;

static bool is_named(void)
{
    return settings.transports && settings_allow_transport("ucx");
}

/* The poll that follows does the work. */
static void wake_only(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
}

static const char *start(void)
{
    char folder[PATH_MAX];
    if (install_path("lib/dunlin", folder) != MPI_SUCCESS)
        return "the library cannot find its own folder";
    const char *failure = ucx_load(folder, line_take_message, &ucx, &state.worker);
    if (failure)
        return failure;
    state.watch = (struct watch){state.worker.descriptor, wake_only};
    return watch_start(&state.watch, EPOLLIN | EPOLLET) ? "UCX's descriptor cannot be watched" : NULL;
}

enum ucx_offer ucx_own_offer(void)
{
    if (!state.was_tried && (is_named() || (!settings.transports && host_has_rdma_device()))) {
        state.failure = start();
        state.offer = state.failure ? UCX_UNABLE : is_named() ? UCX_NAMED : UCX_ABLE;
    }
    state.was_tried = true;
    return state.offer;
}

struct ucx_line *line_find(uint32_t id)
{
    uint32_t slot = id & ((1 << SLOT_BITS) - 1);
    struct ucx_line *line = slot < state.slots ? state.lines[slot] : NULL;
    return line && line->id == id ? line : NULL;
}

void line_make_busy(struct ucx_line *line)
{
    if (!line->is_busy)
        list_append(&state.busy, &line->busy);
    line->is_busy = true;
}

void line_fail(struct ucx_line *line, const char *reason)
{
    if (line->channel->state == CHANNEL_OPEN)
        channel_fail(line->channel, "is lost: %s", reason);
}

static bool find_free_slot(uint32_t *slot)
{
    for (*slot = 0; *slot < state.slots; ++*slot)
        if (!state.lines[*slot])
            return true;
    uint32_t slots = 2 * state.slots + 16;
    struct ucx_line **lines =
        slots < 1 << SLOT_BITS ? realloc(state.lines, slots * sizeof(struct ucx_line *)) : NULL;
    if (!lines)
        return false;
    memset(lines + state.slots, 0, (slots - state.slots) * sizeof(struct ucx_line *));
    state.lines = lines;
    state.slots = slots;
    return true;
}

/* Its introduction leaves with the next poll. */
static struct ucx_line *line_of(struct tcp_channel *channel)
{
    if (likely(channel->ucx_line))
        return channel->ucx_line;
    uint32_t slot;
    struct ucx_line *line = find_free_slot(&slot) ? malloc(sizeof *line) : NULL;
    if (!line)
        error_fatal("out of memory for a connection over UCX");
    *line = (struct ucx_line){
        .channel = channel, .id = ++state.lines_made << SLOT_BITS | slot, .bytes_sending = -1};
    line->introduction.header = (struct header){.kind = HEADER_KIND_OF_TRANSPORTS, .slot = line->id};
    line->introduction.body = payload_of_bytes(state.worker.address, (int64_t)state.worker.address_length);
    state.lines[slot] = line;
    channel->ucx_line = line;
    line_make_busy(line);
    return line;
}

void ucx_line_destroy(struct ucx_line *line)
{
    if (!line)
        return;
    line_drop_parcels(line);
    ucx->abandon(&line->sending);
    ucx->abandon(&line->flushing);
    state.sends_under_way -= line->bytes_sending >= 0;
    if (line->endpoint)
        ucx->disconnect(line->endpoint, line->channel->is_on_this_host);
    if (line->is_busy)
        list_remove(&state.busy, &line->busy);
    state.lines[line->id & ((1 << SLOT_BITS) - 1)] = NULL;
    line->channel->ucx_line = NULL;
    free(line->packed);
    free(line);
}

static void hear_introduction(struct peer *peer, const struct header *header, const void *address)
{
    struct tcp_channel *channel = channel_find(peer->process);
    if (!channel || !channel->uses_ucx || line_of(channel)->endpoint)
        return;
    struct ucx_line *line = channel->ucx_line;
    const char *failure = ucx->connect(address, channel->is_on_this_host, &line->endpoint);
    if (failure) {
        line->endpoint = NULL;
        line_fail(line, failure);
    }
    line->other_id = header->slot;
    line_make_busy(line);
}

static void introduce(struct ucx_line *line)
{
    if (line->channel->state == CHANNEL_OPEN && !channel_send(line->channel, &line->introduction))
        polling_expect(line->channel);
    else
        line->introduction.body.bytes = 0;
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
    line->label.packet_length = body->bytes;
    line->label.header = transmission->header;
    line->sending =
        ucx->send(line->endpoint, &line->label, sizeof line->label, data, bytes, bytes > UCX_EAGER_LIMIT);
    line->bytes_sending = bytes;
    state.sends_under_way++;
    state.needs_flush = true;
}

static bool finish_message(struct ucx_line *line, struct transmission *transmission)
{
    if (!ucx->is_done(&line->sending))
        return false;
    transmission->progress += line->bytes_sending;
    line->label.sequence++;
    line->bytes_sending = -1;
    state.sends_under_way--;
    free(line->packed);
    line->packed = NULL;
    if (line->sending.failure)
        line_fail(line, line->sending.failure);
    return !line->sending.failure;
}

static bool ucx_send(struct peer *peer)
{
    struct tcp_channel *channel = peer->link;
    if (channel->state != CHANNEL_OPEN || !channel->uses_ucx || channel->said_leave)
        return tcp_transport.send(peer);
    struct ucx_line *line = line_of(channel);
    do {
        if (!line->endpoint)
            return false;
        if (line->bytes_sending < 0)
            start_message(line, &peer->transmission);
        if (!finish_message(line, &peer->transmission))
            return false;
    } while (peer->transmission.progress < peer->transmission.body.bytes);
    return true;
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
    if (unlikely(!line || !line->endpoint || line->bytes_sending >= 0 || channel->state != CHANNEL_OPEN ||
                 channel->said_leave || !differ_in_tag_at_most(header, &line->label.header)))
        return false;
    struct brief_label label = {line->other_id, line->label.sequence, header->tag};
    if (unlikely(!ucx->send_at_once(line->endpoint, &label, sizeof label, body, length)))
        return false;
    line->label.sequence++;
    state.needs_flush = true;
    return true;
}

static bool ucx_poll(void)
{
    if (state.lines_made == 0)
        return false;
    bool has_progressed = ucx->progress();
    for (struct link *link = state.busy.first, *next; link; link = next) {
        struct ucx_line *line = CONTAINER_OF(link, struct ucx_line, busy);
        if (line->introduction.body.bytes > 0)
            introduce(line);
        has_progressed |= line_deliver(line);
        next = link->next;
        line->is_busy = line->parcels || line->introduction.body.bytes > 0;
        if (!line->is_busy)
            list_remove(&state.busy, link);
    }
    return has_progressed;
}

static int ucx_open(void)
{
    if (is_named() && ucx_own_offer() == UCX_UNABLE)
        return fail(MPI_ERR_OTHER, "DUNLIN_TRANSPORTS names ucx, but %s", state.failure);
    return MPI_SUCCESS;
}

static bool ucx_adopt(struct peer *peer)
{
    return ucx_own_offer() != UCX_UNABLE && tcp_transport.adopt(peer);
}

static bool is_line_flushed(struct ucx_line *line)
{
    if (line->flushed_sequence != line->label.sequence && ucx->is_done(&line->flushing)) {
        line->flushing = ucx->flush(line->endpoint);
        line->flushed_sequence = line->label.sequence;
    }
    return ucx->is_done(&line->flushing) && line->flushed_sequence == line->label.sequence;
}

/* UCX's shared memory never notices that a peer has exited, so a flush of everything may wait for ever. */
static bool is_held_up_by_exits_alone(void)
{
    bool has_exits = false;
    for (uint32_t slot = 0; slot < state.slots; slot++)
        has_exits |= state.lines[slot] && state.lines[slot]->channel->state == CHANNEL_FINISHED;
    bool are_others_flushed = true;
    for (uint32_t slot = 0; has_exits && slot < state.slots; slot++) {
        struct ucx_line *line = state.lines[slot];
        if (line && line->endpoint && line->channel->state == CHANNEL_OPEN)
            are_others_flushed &= is_line_flushed(line);
    }
    return has_exits && are_others_flushed;
}

/* A flush that fails has met a peer that is gone, and needs nothing more. */
static bool ucx_is_flushed(void)
{
    if (state.needs_flush && ucx->is_done(&state.flushing)) {
        state.flushing = ucx->flush(NULL);
        state.needs_flush = false;
    }
    return state.lines_made == 0 || (ucx->is_done(&state.flushing) && !state.needs_flush) ||
           is_held_up_by_exits_alone();
}

/* Not every UCX transport wakes a sender when it has room again. */
static int64_t ucx_drowse(void)
{
    if (state.lines_made == 0)
        return FOREVER;
    if (!ucx->arm())
        return 0;
    return state.sends_under_way > 0 || state.flushing.request || state.busy.first ? MILLISECOND : FOREVER;
}

const struct transport ucx_transport = {
    .name = "ucx",
    .eager_limit = UCX_EAGER_LIMIT,
    .open = ucx_open,
    .adopt = ucx_adopt,
    .send = ucx_send,
    .send_at_once = ucx_send_at_once,
    .poll = ucx_poll,
    .hear = hear_introduction,
    .is_flushed = ucx_is_flushed,
    .drowse = ucx_drowse,
};
