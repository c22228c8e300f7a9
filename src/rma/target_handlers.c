#include "rma/target_handlers.h"

#include <stdlib.h>

#include "engine/packet.h"
#include "engine/peer.h"
#include "rma/gpu_target.h"
#include "rma/lock.h"
#include "rma/origin_queue.h"
#include "rma/rdma.h"

/* A transfer to or from a GPU. It can fail at this end alone, so it is kept until its outcome is known. */
struct gpu_transfer {
    struct link link;
    struct request *request;
    int origin;
};

static void send_reply(struct win *win, int origin, const struct slice_reply *reply, int64_t data_bytes)
{
    int64_t length = (int64_t)sizeof *reply + data_bytes;
    window_check_reply(win, origin, window_send_packet(win, origin, RMA_PACKET_REPLY, reply, length));
}

/* Both ends learn of it: the origin with the reply, and this process when its exposure epoch ends. */
static COLD void send_failure(struct win *win, int origin, const struct slice_reply *header, int error)
{
    union {
        struct slice_reply reply;
        char room[sizeof(struct slice_reply) + MPI_MAX_ERROR_STRING];
    } space = {*header};
    char text[MPI_MAX_ERROR_STRING];
    const char *reason = error_reason(error, text);
    gpu_failure_keep(&win->failure, error);
    space.reply.outcome = error == MPI_ERR_NO_MEM ? REPLY_OUT_OF_MEMORY : REPLY_GPU_FAILED;
    send_reply(win, origin, &space.reply, stpcpy(space.room + sizeof *header, reason) - space.reply.data);
}

/* The slice that asks for a flush's reply follows the data, so it finds the origin's transfers complete. */
static void reap_gpu_transfers(struct win *win)
{
    for (struct link *link = win->gpu_transfers.first; link;) {
        struct gpu_transfer *transfer = CONTAINER_OF(link, struct gpu_transfer, link);
        link = link->next;
        if (!request_is_complete(transfer->request))
            continue;
        list_remove(&win->gpu_transfers, &transfer->link);
        int error = request_report(transfer->request, NULL);
        request_abandon(transfer->request);
        if (window_is_gpu_error(win, transfer->origin, error))
            send_failure(win, transfer->origin, &(struct slice_reply){0}, error);
        free(transfer);
    }
}

void target_abandon_transfers(struct win *win)
{
    for (struct link *link; (link = win->gpu_transfers.first);) {
        struct gpu_transfer *transfer = CONTAINER_OF(link, struct gpu_transfer, link);
        list_remove(&win->gpu_transfers, link);
        request_abandon(transfer->request);
        free(transfer);
    }
}

static void handle_slice(struct win *win, int origin, const struct slice *slice)
{
    static union {
        struct slice_reply reply;
        char room[sizeof(struct slice_reply) + SLICE_BYTES];
    } space;
    if (unlikely(win->gpu_transfers.first))
        reap_gpu_transfers(win);
    struct slice_reply *reply = &space.reply;
    *reply =
        (struct slice_reply){.mark = slice->mark, .bytes = slice->flags & SLICE_FETCHES ? slice->bytes : 0};
    for (const struct run *run = slice->runs; run < slice->runs + slice->run_count; run++)
        if (!window_exposes(win, run->offset, run->length))
            reply->outcome = REPLY_REFUSED;
    if (reply->outcome == REPLY_REFUSED) {
        send_reply(win, origin, reply, 0);
        return;
    }
    int error = MPI_SUCCESS;
    if (unlikely(win->gpu_count))
        error = gpu_apply_slice(slice, window_self(win)->memory, reply->data);
    else
        slice_apply(slice, window_self(win)->memory, reply->data);
    if (error)
        send_failure(win, origin, reply, error);
    else if (slice->flags & SLICE_WANTS_REPLY)
        send_reply(win, origin, reply, reply->bytes);
}

static int keep_gpu_transfer(struct win *win, int origin, struct request *request)
{
    struct gpu_transfer *transfer = malloc(sizeof *transfer);
    if (!transfer) {
        request_abandon(request);
        return fail_no_memory("a one-sided operation");
    }
    *transfer = (struct gpu_transfer){.request = request, .origin = origin};
    list_append(&win->gpu_transfers, &transfer->link);
    return MPI_SUCCESS;
}

/* The origin tracks the transfer. A refused one is still matched, with an empty buffer at this end. */
static void handle_transfer(struct win *win, int origin, enum rma_packet type, const struct run *run)
{
    reap_gpu_transfers(win);
    struct payload payload = payload_of_bytes(NULL, 0);
    if (window_exposes(win, run->offset, run->length))
        payload = window_own_payload(
            win, &(struct payload){.address = address_add(NULL, run->offset), .bytes = run->length});
    else
        send_reply(win, origin, &(struct slice_reply){.outcome = REPLY_REFUSED}, 0);
    struct envelope envelope = transfer_envelope(win, origin, type);
    struct request *request = NULL;
    int error = type == RMA_PACKET_LONG_PUT ? receive_start(&envelope, &payload, &request)
                                            : send_start(&envelope, &payload, &request);
    /* The reason must arrive before the empty message that completes the origin's receive. */
    if (type == RMA_PACKET_LONG_GET && payload.kind && window_is_gpu_error(win, origin, error)) {
        send_failure(win, origin, &(struct slice_reply){0}, error);
        error = send_start(&envelope, &(struct payload){0}, &request);
    }
    if (!error && request && payload.kind)
        error = keep_gpu_transfer(win, origin, request);
    else
        request_abandon(request);
    window_check_reply(win, origin, error);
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
    case RMA_PACKET_HANDOVER:
        if (length == sizeof(int32_t) && window_has_rank(win, *(const int32_t *)body))
            lock_handle_grant(win, *(const int32_t *)body, 0);
        break;
    case RMA_PACKET_RELAY:
        if (win->rdma)
            rdma_handle_relay(win, origin, body, length);
        break;
    case RMA_PACKET_RELAY_REPLY:
        if (win->rdma)
            rdma_handle_relay_reply(win, origin, body, length);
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
    for (uint32_t index = 0; (win = object_next(OBJECT_WIN, &index));) {
        if (win->lock_queue && win->comm && win->comm->host)
            lock_handle_losses(win);
        if (win->rdma)
            rdma_handle_losses(win);
    }
}

void target_handlers_install(void)
{
    engine_callbacks.peer_lost = handle_peer_loss;
    engine_callbacks.packet_handlers[PACKET_WINDOW] = handle_packet;
}
