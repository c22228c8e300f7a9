/* Takes back sends and receives that have not been matched. */
#include "engine/message.h"
#include "engine/peer.h"
#include "engine/unexpected.h"
#include "engine/wait.h"

static int ask_receiver(struct request *send)
{
    struct envelope envelope = {send->comm, send->flags & REQUEST_LANE_MASK, send->entry.source,
                                send->entry.tag};
    struct header header = envelope_header(PACKET_CANCEL, &envelope);
    uint32_t token = object_index(send);
    send->flags |= REQUEST_CANCELLING;
    return packet_send(request_peer(send), &header, &token, sizeof token);
}

static int cancel_queued(struct request *send)
{
    struct peer *peer = request_peer(send);
    if (peer->is_transmitting && peer->backlog.first == &send->entry.link)
        return peer->transmission.header.kind == PACKET_ANNOUNCE ? ask_receiver(send) : MPI_SUCCESS;
    backlog_remove(peer, send);
    send->flags |= REQUEST_CANCELLED;
    request_complete(send, MPI_SUCCESS);
    return MPI_SUCCESS;
}

int message_cancel(struct request *request)
{
    engine_note_change();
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
    case REQUEST_ANNOUNCED:
        return ask_receiver(request);
    default:
        return MPI_SUCCESS;
    }
}

static bool discard_announced(struct match_queue *queue, int source, uint32_t token)
{
    for (struct link *link = queue->entries.last; link; link = link->previous) {
        struct message *message = message_of_entry((struct match_entry *)link);
        if (message->form == MESSAGE_ANNOUNCED && message->token == token &&
            message->entry.source == source) {
            match_remove(queue, &message->entry);
            if (match_observer)
                match_observer->discard(message);
            unexpected_free(message);
            return true;
        }
    }
    return false;
}

/* A message that was matched needs no answer, as its send will complete in the usual way. */
void cancel_requested(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    struct header reply = {.kind = PACKET_CANCELLED, .generation = header->generation, .slot = header->slot};
    if (length != sizeof reply.send_token)
        return;
    memcpy(&reply.send_token, body, length);
    struct comm *comm = comm_find(header->slot, header->generation);
    int lane = header->lane & REQUEST_LANE_MASK;
    if (!comm || discard_announced(&comm->lanes[lane].unexpected, header->source, reply.send_token))
        packet_reply(peer, &reply, NULL, 0);
}

void cancel_confirmed(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)body;
    (void)length;
    struct request *send = rendezvous_find(peer, header->send_token, REQUEST_ANNOUNCED);
    if (!send || !(send->flags & REQUEST_CANCELLING))
        return;
    /* The answer may be for an earlier send with this token, whose communicator is gone. */
    struct comm_id id = comm_id_at(send->comm, send->entry.source);
    if (id.slot == header->slot && id.generation == header->generation) {
        send->flags |= REQUEST_CANCELLED;
        request_complete(send, MPI_SUCCESS);
    }
}
