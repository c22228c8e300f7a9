/* Moves the data of an announced message once it has a receive. */
#include "boot/boot.h"
#include "engine/counters.h"
#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/wait.h"
#include "transport/shm/shm.h"

/* With its source and the data going the other way, this fills a common last-level cache. */
enum { LEAST_BULK = 8 * MIB };

/* The body of a PACKET_CTS or PACKET_ASSIST. */
struct destination {
    int64_t bytes;
    uint64_t address;
};

struct request *rendezvous_find(const struct peer *peer, uint32_t token, enum request_state state)
{
    struct request *request = object_find_any(OBJECT_REQUEST, token);
    return request && request->state == state && request_peer(request) == peer ? request : NULL;
}

/* UCX may deliver the answer to an announcement before it reports that the announcement has left. */
static struct request *find_announced(struct peer *peer, uint32_t token)
{
    struct request *send = object_find_any(OBJECT_REQUEST, token);
    if (send && send->kind == REQUEST_SEND && peer->is_transmitting &&
        peer->send_queue.first == &send->entry.link && peer->transmission.header.kind == PACKET_RTS) {
        if (send_queue_detach_first(peer) != MPI_SUCCESS)
            error_fatal("out of memory for sending a long message");
        send->state = REQUEST_RTS_SENT;
    }
    return rendezvous_find(peer, token, REQUEST_RTS_SENT);
}

/* If that loses the peer, the receive has failed and may be gone. */
static void tell_sender(enum packet_kind kind, const struct request *receive)
{
    struct header header = {
        .kind = kind, .send_token = receive->token, .receive_token = object_index(receive)};
    struct destination destination = {receive->payload.bytes, (uintptr_t)receive->payload.address};
    packet_reply(request_peer(receive), &header, &destination, sizeof destination);
}

static void ask_for_stream(const struct request *receive)
{
    struct peer *peer = request_peer(receive);
    peer->bytes_in_run = (peer->bytes_due > 0 ? peer->bytes_in_run : 0) + receive->payload.bytes;
    peer->bytes_due += receive->payload.bytes;
    tell_sender(PACKET_CTS, receive);
}

static void finish_fetch(struct request *receive)
{
    if (receive->flags & REQUEST_COPY_FAILED) {
        ask_for_stream(receive);
        return;
    }
    struct peer *peer = request_peer(receive);
    struct header header = {.kind = PACKET_FIN, .send_token = receive->token};
    request_complete(receive, MPI_SUCCESS);
    packet_reply(peer, &header, NULL, 0);
}

/* Receives that take a flood one by one would otherwise wait for the sender each time. */
static bool is_working_off_flood(void)
{
    enum { FLOOD = 1024 };
    return counters.unexpected_messages > FLOOD;
}

/* Whether this process has a long message for the peer too, and so depends on it in any case. */
static bool is_exchanging(const struct peer *peer)
{
    return peer->send_queue.first || rendezvous_find(peer, peer->latest_rts, REQUEST_RTS_SENT);
}

/* Once the sender falls behind in reading the answers, waiting for it keeps them from piling up. */
static bool wants_single_copy(struct peer *peer, int64_t bytes)
{
    return is_working_off_flood() ? !peer->send_queue.first && single_copy_works(peer)
                                  : single_copy_pays(peer, bytes, is_exchanging(peer));
}

static void fetch(struct peer *peer, struct request *receive, uint64_t address)
{
    struct joint_copy transfer = {peer, receive->token, receive->payload.address, address,
                                  receive->payload.bytes};
    struct joint_copy_outcome outcome = {0};
    if (boot.is_oversubscribed || is_working_off_flood()) {
        outcome.has_failed = !single_copy_read(peer, transfer.local, address, transfer.bytes);
    } else {
        joint_copy_open(&transfer);
        tell_sender(PACKET_ASSIST, receive);
        if (peer->error)
            return;
        outcome = joint_copy_pull(&transfer);
    }
    if (outcome.has_failed)
        receive->flags |= REQUEST_COPY_FAILED;
    else
        counters.single_copy_bytes += transfer.bytes;
    if (!outcome.sender_took_part)
        finish_fetch(receive);
}

static void copy_from_self(struct peer *self, struct request *receive)
{
    struct request *send = rendezvous_find(self, receive->token, REQUEST_RTS_SENT);
    payload_copy(&receive->payload, &send->payload);
    request_complete(send, MPI_SUCCESS);
    request_complete(receive, MPI_SUCCESS);
    engine_note_change();
}

void rendezvous_start(struct request *receive, const struct announcement *announcement)
{
    struct peer *peer;
    int error = comm_peer(receive->comm, receive->entry.source, &peer);
    if (error || peer->error) {
        request_complete(receive, error ? error : peer_explain_loss(peer));
        return;
    }
    receive->token = announcement->token;
    const struct payload *payload = &receive->payload;
    if (peer->process.job == boot.job && peer->process.rank == boot.rank)
        copy_from_self(peer, receive);
    else if (payload->bytes == 0)
        finish_fetch(receive);
    else if (announcement->address && !payload->layout && wants_single_copy(peer, payload->bytes))
        fetch(peer, receive, announcement->address);
    else
        ask_for_stream(receive);
}

/* The send that a receiver's packet is about, if the packet makes sense. */
static struct request *find_send(struct peer *peer, const struct header *header, const void *body,
                                 int64_t length, struct destination *destination)
{
    struct request *send = find_announced(peer, header->send_token);
    if (!send || length != sizeof *destination)
        return NULL;
    memcpy(destination, body, sizeof *destination);
    return destination->bytes > 0 && destination->bytes <= send->payload.bytes ? send : NULL;
}

void rendezvous_accepted(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    struct destination destination;
    struct request *send = find_send(peer, header, body, length, &destination);
    if (!send)
        return;
    send->state = REQUEST_STREAMING;
    send->payload.bytes = destination.bytes;
    send->token = header->receive_token;
    send->next_segment = 0;
    send_queue_add(peer, send);
}

void rendezvous_assist(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    struct destination destination;
    struct request *send = find_send(peer, header, body, length, &destination);
    if (!send || !single_copy_works(peer))
        return;
    struct joint_copy_outcome outcome = joint_copy_push(&(struct joint_copy){
        peer, header->send_token, send->payload.address, destination.address, destination.bytes});
    struct header reply = {
        .kind = PACKET_ASSISTED, .slot = outcome.has_failed, .receive_token = header->receive_token};
    if (outcome.sender_took_part)
        packet_reply(peer, &reply, NULL, 0);
}

void rendezvous_assisted(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)body;
    (void)length;
    struct request *receive = rendezvous_find(peer, header->receive_token, REQUEST_MATCHED);
    if (!receive)
        return;
    if (header->slot)
        receive->flags |= REQUEST_COPY_FAILED;
    finish_fetch(receive);
}

void rendezvous_fetched(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)body;
    (void)length;
    struct request *send = find_announced(peer, header->send_token);
    if (send)
        request_complete(send, MPI_SUCCESS);
}

void rendezvous_begin_data(struct peer *peer, const struct header *header, int64_t length)
{
    struct request *receive = rendezvous_find(peer, header->receive_token, REQUEST_MATCHED);
    peer->bytes_due -= length;
    int64_t offset = (int64_t)header->slot * SEGMENT_SIZE;
    if (!receive || length > receive->payload.bytes - offset)
        return;
    struct reception *reception = &peer->reception;
    reception->subject = offset + length == receive->payload.bytes ? receive : NULL;
    reception->is_bulk = peer->bytes_in_run >= LEAST_BULK;
    reception->target = receive->payload;
    reception->target.bytes = length;
    if (receive->payload.layout)
        reception->layout_offset = offset;
    else
        reception->target.address += offset;
}
