/* Takes back sends and receives that have not been matched. */
#include <stdlib.h>

#include "engine/message.h"
#include "engine/peer.h"
#include "engine/unexpected.h"
#include "engine/wait.h"

/* A receiver that has stopped using MPI gives no answer, but has freed the communicator, and so will never
 * match the message. A watch waits for that beside each cancel. */
struct cancel_watch {
    struct task task;
    uint32_t token;
};

static void complete_cancelled(struct request *send)
{
    send->flags |= REQUEST_CANCELLED;
    rendezvous_end_send(send, MPI_SUCCESS);
}

static bool is_undecided(const struct request *send)
{
    return send && send->kind == REQUEST_SEND && send->flags & REQUEST_CANCELLING &&
           (send->state == REQUEST_QUEUED || send->state == REQUEST_RTS_SENT);
}

static void cancel_unanswered(struct peer *peer, struct request *send)
{
    if (send->state == REQUEST_QUEUED && send_queue_detach_first(peer) != MPI_SUCCESS)
        error_fatal("out of memory for cancelling a send");
    complete_cancelled(send);
}

static bool check_receiver(struct task *task)
{
    struct cancel_watch *cancel_watch = CONTAINER_OF(task, struct cancel_watch, task);
    struct request *send = object_find_any(OBJECT_REQUEST, cancel_watch->token);
    if (is_undecided(send)) {
        struct peer *peer = request_peer(send);
        if (!peer->has_finalized && !transports_has_left(peer))
            return false;
        cancel_unanswered(peer, send);
    }
    task_stop(task);
    free(cancel_watch);
    return true;
}

static int post_cancel_watch(struct request *send)
{
    struct cancel_watch *cancel_watch = malloc(sizeof *cancel_watch);
    if (!cancel_watch)
        return fail_no_memory("cancelling a send");
    *cancel_watch = (struct cancel_watch){.task.step = check_receiver, .token = object_index(send)};
    send->flags |= REQUEST_CANCELLING;
    task_start(&cancel_watch->task);
    return MPI_SUCCESS;
}

static int ask_receiver(struct request *send)
{
    struct envelope envelope = envelope_of(send);
    struct header header = envelope_header(PACKET_CANCEL, &envelope);
    uint32_t token = object_index(send);
    int error = post_cancel_watch(send);
    return error ? error : packet_send(request_peer(send), &header, &token, sizeof token);
}

static int cancel_queued(struct request *send)
{
    struct peer *peer = request_peer(send);
    if (peer->is_transmitting && peer->send_queue.first == &send->entry.link)
        return peer->transmission.header.kind == PACKET_RTS ? ask_receiver(send) : post_cancel_watch(send);
    send_queue_remove(peer, send);
    complete_cancelled(send);
    return MPI_SUCCESS;
}

int message_cancel(struct request *request)
{
    engine_mark_changed();
    /* A checked send. */
    if (request->kind == REQUEST_COMPOUND)
        return request->class->cancel(request);
    if (request->flags & REQUEST_CANCELLING)
        return MPI_SUCCESS;
    switch (request->state) {
    case REQUEST_POSTED:
        request->flags |= REQUEST_CANCELLED;
        receive_withdraw(request, MPI_SUCCESS);
        return MPI_SUCCESS;
    case REQUEST_QUEUED:
        return cancel_queued(request);
    case REQUEST_RTS_SENT:
        return ask_receiver(request);
    default:
        return MPI_SUCCESS;
    }
}

static bool discard_rts(struct match_queue *queue, int source, uint32_t token)
{
    for (struct link *link = queue->entries.last; link; link = link->previous) {
        struct message *message = message_of_entry((struct match_entry *)link);
        if (message->form == MESSAGE_RTS && message->token == token && message->entry.source == source) {
            match_remove(queue, &message->entry);
            if (engine_callbacks.matching)
                engine_callbacks.matching->discard(message);
            unexpected_free(message);
            return true;
        }
    }
    return false;
}

/* A message that was matched needs no answer, as its send will complete in the usual way. */
void cancel_requested(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    if (length != sizeof(uint32_t))
        return;
    uint32_t token = *(const uint32_t *)body;
    struct header reply = {.cancelled = {PACKET_CANCELLED, header->generation, header->slot, token}};
    struct comm *comm = comm_find(header->slot, header->generation);
    int lane = header->lane & REQUEST_LANE_MASK;
    if (!comm || discard_rts(&comm->lanes[lane].unexpected, header->source, token))
        packet_reply(peer, &reply, NULL, 0);
}

void cancel_confirmed(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)body;
    (void)length;
    struct request *send = rendezvous_find(peer, header->cancelled.send_token, REQUEST_RTS_SENT);
    if (!send || !(send->flags & REQUEST_CANCELLING))
        return;
    /* The answer may be for an earlier send with this token, whose communicator is gone. */
    struct comm_id id = comm_id_at(send->comm, send->entry.source);
    if (id.slot == header->cancelled.slot && id.generation == header->cancelled.generation)
        complete_cancelled(send);
}
