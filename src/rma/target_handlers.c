#include "rma/target_handlers.h"

#include "engine/packet.h"
#include "engine/peer.h"
#include "rma/lock.h"
#include "rma/origin_queue.h"

static void send_reply(struct win *win, int origin, const struct slice_reply *reply)
{
    int64_t length = (int64_t)sizeof *reply + (reply->is_refused ? 0 : reply->bytes);
    window_check_reply(win, origin, window_send_packet(win, origin, RMA_PACKET_REPLY, reply, length));
}

static void handle_slice(struct win *win, int origin, const struct slice *slice)
{
    static union {
        struct slice_reply reply;
        char room[sizeof(struct slice_reply) + SLICE_BYTES];
    } space;
    struct slice_reply *reply = &space.reply;
    *reply =
        (struct slice_reply){.mark = slice->mark, .bytes = slice->flags & SLICE_FETCHES ? slice->bytes : 0};
    for (const struct run *run = slice->runs; run < slice->runs + slice->run_count; run++)
        reply->is_refused |= !window_exposes(win, run->offset, run->length);
    if (!reply->is_refused)
        slice_apply(slice, window_self(win)->memory, reply->data);
    if (reply->is_refused || (slice->flags & SLICE_WANTS_REPLY))
        send_reply(win, origin, reply);
}

/* The origin tracks the transfer. A refused one is still matched, with an empty buffer at this end. */
static void handle_transfer(struct win *win, int origin, enum rma_packet type, const struct run *run)
{
    struct payload payload = payload_of_bytes(NULL, 0);
    if (window_exposes(win, run->offset, run->length))
        payload = payload_of_bytes(address_add(window_self(win)->memory, run->offset), run->length);
    else
        send_reply(win, origin, &(struct slice_reply){.is_refused = true});
    struct envelope envelope = transfer_envelope(win, origin, type);
    struct request *request = NULL;
    int error = type == RMA_PACKET_LONG_PUT ? receive_start(&envelope, &payload, &request)
                                            : send_start(&envelope, &payload, &request);
    window_check_reply(win, origin, error);
    request_abandon(request);
}

void target_handle_packet(struct win *win, int origin, enum rma_packet type, const void *body, int64_t length)
{
    switch (type) {
    case RMA_PACKET_SLICE:
        if (slice_is_valid(body, length))
            handle_slice(win, origin, body);
        break;
    case RMA_PACKET_LONG_PUT:
    case RMA_PACKET_LONG_GET:
        if (length == sizeof(struct run))
            handle_transfer(win, origin, type, body);
        break;
    case RMA_PACKET_REPLY:
        if (win->origin_queues && length >= (int64_t)sizeof(struct slice_reply))
            origin_queue_handle_reply(win, origin, body, length);
        break;
    case RMA_PACKET_LOCK:
        if (win->lock_queue && length == sizeof(int32_t) && *(const uint32_t *)body < LOCK_HOLDS_SHARED)
            lock_handle_change(win, origin, *(const int32_t *)body);
        break;
    case RMA_PACKET_GRANT:
        if (length == sizeof(int32_t))
            lock_handle_grant(win, origin, *(const int32_t *)body);
        break;
    case RMA_PACKET_POST:
        win->targets[origin].posts++;
        break;
    case RMA_PACKET_COMPLETE:
        win->targets[origin].completions++;
        break;
    }
}

/* Nobody waits for the release of a lock, so it may find its window gone. */
static void handle_packet(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)peer;
    const struct comm *comm = comm_find(header->slot, header->generation);
    struct win *win = comm ? comm->host : NULL;
    if (win && object_kind(win) == OBJECT_WIN && window_has_rank(win, header->source))
        target_handle_packet(win, header->source, header->window.type, body, length);
}

/* A window whose communicator is still being made has no requests yet. */
static void handle_peer_loss(void)
{
    struct win *win;
    for (uint32_t index = 0; (win = object_next(OBJECT_WIN, &index));)
        if (win->lock_queue && win->comm && win->comm->host)
            lock_handle_losses(win);
}

void target_handlers_install(void)
{
    engine_callbacks.peer_lost = handle_peer_loss;
    engine_callbacks.packet_handlers[PACKET_WINDOW] = handle_packet;
}
