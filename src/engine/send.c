/* Sends that miss the fast path. */
#include "engine/gpu_message.h"
#include "engine/message.h"
#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/revocation.h"
#include "engine/wait.h"
#include "memory/gpu_buffer.h"

/* A process that only sends must still poll, to learn that it should pause. Each call here counts for some
 * bytes, since it may follow a whole ring of fast-path messages. */
enum { BYTES_BETWEEN_POLLS = 512 * KIB, BYTES_OF_A_CALL = 4 * KIB, SENDS_AT_ONCE_IN_A_ROW = 256 };

static void poll_now_and_then(int64_t bytes)
{
    static int64_t since_poll;
    since_poll += minimum(bytes, BYTES_BETWEEN_POLLS / 8) + BYTES_OF_A_CALL;
    if (since_poll >= BYTES_BETWEEN_POLLS) {
        since_poll = 0;
        engine_poll();
    }
}

bool send_at_once(struct comm *comm, enum lane lane, int rank, int tag, const void *address, int64_t bytes)
{
    struct peer *peer = comm->peers[rank];
    if (!peer || !peer->transport || !peer->transport->send_at_once || peer->error ||
        peer->send_queue.first || peer->is_paused || peer->packets_sent % SENDS_AT_ONCE_IN_A_ROW == 0)
        return false;
    struct header header = envelope_header(PACKET_EAGER, &(struct envelope){comm, lane, rank, tag});
    if (!peer->transport->send_at_once(peer, &header, address, bytes))
        return false;
    peer->packets_sent++;
    counters.messages_sent++;
    counters.bytes_sent += bytes;
    return true;
}

int send_start_queued(const struct envelope *envelope, const struct payload *payload, int flags,
                      struct request **result)
{
    *result = NULL;
    if (envelope->lane != LANE_INTERNAL)
        poll_now_and_then(payload->bytes);
    struct peer *peer;
    int error = comm_check_lane(envelope->comm, envelope->lane);
    if (!error)
        error = comm_peer(envelope->comm, envelope->rank, &peer);
    if (error)
        return error;
    if (unlikely(peer->error))
        return peer_explain_loss(peer);
    if (flags == 0 && payload->bytes <= COPY_INLINE_LIMIT && !payload->layout &&
        send_at_once(envelope->comm, envelope->lane, envelope->rank, envelope->tag, payload->address,
                     payload->bytes))
        return MPI_SUCCESS;
    struct request *request = request_take(REQUEST_SEND, envelope->comm, envelope->lane, payload);
    if (!request)
        return fail_no_memory("a request");
    request->state = REQUEST_QUEUED;
    request->flags |= flags;
    request->registered = NULL;
    request->entry.source = envelope->rank;
    request->entry.tag = envelope->tag;
    if (unlikely(payload->kind) && (error = gpu_send_prepare(peer, request))) {
        request_destroy(request);
        return error;
    }
    counters.messages_sent++;
    counters.bytes_sent += payload->bytes;
    send_queue_add(peer, request);
    if (request->state == REQUEST_COMPLETE && unlikely(payload->kind))
        request_destroy(request);
    else if (request->state == REQUEST_COMPLETE)
        request_give_back(request);
    else
        *result = request;
    return MPI_SUCCESS;
}

/* The protocol is chosen only now, since a pause may have begun or ended while the send was queued. */
static struct transmission first_packet(struct peer *peer, struct request *request)
{
    struct envelope envelope = envelope_of(request);
    if (request->payload.bytes <= peer->transport->eager_limit && !peer->is_paused &&
        !request->payload.kind && !(request->flags & REQUEST_SYNCHRONOUS))
        return (struct transmission){.header = envelope_header(PACKET_EAGER, &envelope),
                                     .body = request->payload};
    return (struct transmission){.header = envelope_header(PACKET_RTS, &envelope),
                                 .body = rendezvous_request_to_send(peer, request),
                                 .is_transient = true};
}

/* The pinned buffer is used again for a later segment. */
static void stage_segment(struct request *request, int64_t offset, struct transmission *segment)
{
    int error = gpu_send_segment(request, offset, &segment->body);
    segment->is_transient = true;
    if (!error)
        return;
    request->error = error;
    segment->header.kind = PACKET_NO_DATA;
    segment->body = payload_of_bytes(NULL, 0);
}

static struct transmission next_segment(const struct peer *peer, struct request *request)
{
    struct transmission segment = {.header.rendezvous = {.kind = PACKET_DATA,
                                                         .offset = request->units_sent,
                                                         .receive_token = request->token},
                                   .body = request->payload};
    int64_t offset = (int64_t)request->units_sent * SEGMENT_UNIT;
    /* A receiver makes a copy to its GPU for each segment. */
    int64_t limit = unlikely(segment.body.kind) ? GPU_STAGING_BYTES : peer->transport->segment_bytes;
    segment.body.bytes = minimum(segment.body.bytes - offset, limit);
    if (unlikely(segment.body.kind))
        stage_segment(request, offset, &segment);
    else if (segment.body.layout)
        segment.layout_offset = offset;
    else
        segment.body.address += offset;
    return segment;
}

void send_load(struct peer *peer, struct request *request)
{
    if (request->kind == REQUEST_PACKET)
        peer->transmission = (struct transmission){.header = request->header, .body = request->body};
    else if (request->state == REQUEST_QUEUED)
        peer->transmission = first_packet(peer, request);
    else
        peer->transmission = next_segment(peer, request);
}

enum send_stage send_advance(const struct peer *peer, struct request *request)
{
    const struct transmission *sent = &peer->transmission;
    if (request->kind == REQUEST_PACKET || sent->header.kind == PACKET_EAGER)
        return SEND_HAS_ENDED;
    if (sent->header.kind == PACKET_RTS) {
        request->state = REQUEST_RTS_SENT;
        return SEND_AWAITS_RECEIVER;
    }
    if ((int64_t)request->units_sent * SEGMENT_UNIT + sent->body.bytes == request->payload.bytes ||
        sent->header.kind == PACKET_NO_DATA) {
        if (unlikely(request->payload.kind))
            gpu_send_release(request);
        return SEND_HAS_ENDED;
    }
    ASSERT(sent->body.bytes % SEGMENT_UNIT == 0);
    request->units_sent += sent->body.bytes / SEGMENT_UNIT;
    return SEND_HAS_MORE;
}

static bool is_abandoned_send(const struct request *request)
{
    return request && request->kind == REQUEST_SEND && request->flags & REQUEST_ABANDONED &&
           request_lane(request) == LANE_USER;
}

static bool slot_is_settled(const struct wait *wait)
{
    return !is_abandoned_send(object_find_any(OBJECT_REQUEST, *(uint32_t *)wait->subject));
}

void sends_await_abandoned(void)
{
    const struct request *send;
    for (uint32_t index = 0; (send = object_next(OBJECT_REQUEST, &index));)
        engine_wait(&(struct wait){.is_over = slot_is_settled, .subject = &index, .request = send});
}
