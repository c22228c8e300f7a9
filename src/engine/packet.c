/* Sends control packets, and takes in the packets of every kind that arrive in pieces. */
#include <inttypes.h>
#include <stdlib.h>

#include "engine/gpu_message.h"
#include "engine/peer.h"
#include "engine/unexpected.h"

struct engine_callbacks engine_callbacks = {.packet_handlers = {
                                                [PACKET_RTS] = receive_request_to_send,
                                                [PACKET_CTS] = rendezvous_clear_to_send,
                                                [PACKET_NO_DATA] = rendezvous_no_data,
                                                [PACKET_FIN] = rendezvous_finish,
                                                [PACKET_CANCEL] = cancel_requested,
                                                [PACKET_CANCELLED] = cancel_confirmed,
                                                [PACKET_PAUSE] = unexpected_pause_or_resume,
                                                [PACKET_RESUME] = unexpected_pause_or_resume,
                                            }};

static bool write_into_ring(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    struct record *record = length <= peer->fast_path_limit ? ring_reserve(&peer->ring, length) : NULL;
    if (!record)
        return false;
    copy_bytes(record->body, body, length);
    packet_publish(peer, record, header, length);
    return true;
}

struct request *packet_create(const struct header *header, const struct payload *body)
{
    int64_t length = body->bytes;
    char *copy = length > 0 ? malloc(length) : NULL;
    struct request *request = copy || length == 0 ? object_create(OBJECT_REQUEST, sizeof *request) : NULL;
    if (!request) {
        free(copy);
        return NULL;
    }
    object_retire(request);
    request->kind = REQUEST_PACKET;
    request->state = REQUEST_QUEUED;
    request->flags = REQUEST_ABANDONED;
    request->header = *header;
    request->body = payload_of_bytes(copy, length);
    payload_read(body, 0, copy, length);
    return request;
}

int packet_send(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    if (write_into_ring(peer, header, body, length))
        return MPI_SUCCESS;
    int error = peer->error ? peer_explain_loss(peer) : peer_choose_transport(peer);
    if (error)
        return error;
    struct payload payload = payload_of_bytes(body, length);
    struct request *request = packet_create(header, &payload);
    if (!request)
        return fail_no_memory("a packet");
    send_queue_add(peer, request);
    return MPI_SUCCESS;
}

void packet_reply(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    int error = peer->error ? MPI_SUCCESS : packet_send(peer, header, body, length);
    if (error == MPI_ERR_NO_MEM)
        error_fatal("out of memory for a packet that rank %d waits for", peer->process.rank);
    if (error)
        peer_fail(peer, error);
}

static void run_handler(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    if (header->kind < PACKET_KINDS && engine_callbacks.packet_handlers[header->kind])
        engine_callbacks.packet_handlers[header->kind](peer, header, body, length);
    else
        peer_fail(peer, fail(MPI_ERR_INTERN, "rank %d sent a packet of the unknown kind %d",
                             peer->process.rank, header->kind));
}

void packet_dispatch(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    if (header->kind == PACKET_DATA) {
        packet_begin(peer, header, length);
        packet_continue(peer, body, length);
    } else {
        peer->packets_received++;
        run_handler(peer, header, body, length);
    }
}

/* Whether the reception's subject is memory in which a body is gathered for a handler. If not, it is a
 * request or a message. A packet with no subject is dropped, or is a segment that others follow. */
static bool is_gathered(const struct reception *reception)
{
    int kind = reception->header.kind;
    return kind != PACKET_DATA && (kind != PACKET_EAGER || reception->length <= MESSAGE_INLINE_LIMIT);
}

void packet_begin(struct peer *peer, const struct header *header, int64_t length)
{
    struct reception *reception = &peer->reception;
    *reception = (struct reception){.length = length, .header = *header};
    if (is_gathered(reception)) {
        reception->subject = malloc(length + 1);
        if (!reception->subject)
            error_fatal("out of memory for a packet of %" PRId64 " bytes", length);
        reception->target = payload_of_bytes(reception->subject, length);
    } else if (header->kind == PACKET_EAGER) {
        receive_begin_eager(peer, header, length);
    } else {
        rendezvous_begin_data(peer, header, length);
    }
}

static void *take_subject(struct reception *reception)
{
    void *subject = reception->subject;
    reception->subject = NULL;
    reception->target = payload_of_bytes(NULL, 0);
    return subject;
}

static void end_reception(struct peer *peer)
{
    struct reception *reception = &peer->reception;
    if (unlikely(reception->staged_for))
        gpu_receive_end(reception, reception->subject);
    void *subject = take_subject(reception);
    if (subject && is_gathered(reception)) {
        struct header header = reception->header;
        packet_arrived(peer, &header, subject, reception->length);
        free(subject);
        return;
    }
    peer->packets_received++;
    if (subject && object_kind(subject) == OBJECT_MESSAGE)
        ((struct message *)subject)->form = MESSAGE_HELD;
    else if (subject)
        request_complete(subject, MPI_SUCCESS);
}

void packet_advance(struct peer *peer, int64_t bytes)
{
    peer->reception.position += bytes;
    if (peer->reception.position == peer->reception.length)
        end_reception(peer);
}

static void copy_piece(char *to, const char *from, int64_t bytes, bool is_bulk)
{
    if (!is_bulk) {
        copy_bytes(to, from, bytes);
        return;
    }
    copy_bypassing(to, from, bytes);
    copy_end_bypassing();
}

void packet_continue(struct peer *peer, const void *piece, int64_t bytes)
{
    const struct reception *reception = &peer->reception;
    const struct payload *target = &reception->target;
    int64_t kept = minimum(bytes, target->bytes - reception->position);
    if (kept > 0 && target->layout)
        datatype_scatter(target->layout, target->address, reception->layout_offset + reception->position,
                         piece, kept);
    else if (kept > 0)
        copy_piece(target->address + reception->position, piece, kept, reception->is_bulk);
    packet_advance(peer, bytes);
}

/* A request that was its subject is left to be failed with the peer's others. */
void reception_abort(struct peer *peer)
{
    gpu_receive_abort(&peer->reception);
    void *subject = take_subject(&peer->reception);
    if (subject && is_gathered(&peer->reception))
        free(subject);
    else if (subject && object_kind(subject) == OBJECT_MESSAGE)
        ((struct message *)subject)->form = MESSAGE_BROKEN;
}
