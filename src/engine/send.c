/* Sends that miss the fast path. */
#include "engine/message.h"
#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/revocation.h"
#include "engine/wait.h"

/* A process that only sends must still hear that it should pause. Each call here counts for some bytes, since
 * it may follow a whole ring of fast-path messages. */
enum { BYTES_BETWEEN_POLLS = 512 * KIB, BYTES_OF_A_CALL = 4 * KIB, SENDS_AT_ONCE_IN_A_ROW = 256 };

_Static_assert(sizeof(struct announcement) <= sizeof((struct peer){0}.short_body), "it is built there");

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
    request->entry.source = envelope->rank;
    request->entry.tag = envelope->tag;
    counters.messages_sent++;
    counters.bytes_sent += payload->bytes;
    send_queue_add(peer, request);
    if (request->state == REQUEST_COMPLETE)
        request_give_back(request);
    else
        *result = request;
    return MPI_SUCCESS;
}

/* The protocol is chosen only now, since a pause may have begun or ended while the send was queued. */
static struct transmission first_packet(struct peer *peer, const struct request *request)
{
    const struct payload *payload = &request->payload;
    struct envelope envelope = envelope_of(request);
    if (payload->bytes <= peer->transport->eager_limit && !peer->is_paused &&
        !(request->flags & REQUEST_SYNCHRONOUS))
        return (struct transmission){envelope_header(PACKET_EAGER, &envelope), *payload, 0};
    struct announcement announcement = {payload->bytes, payload->layout ? 0 : (uintptr_t)payload->address,
                                        object_index(request)};
    peer->latest_rts = object_index(request);
    memcpy(peer->short_body, &announcement, sizeof announcement);
    return (struct transmission){envelope_header(PACKET_RTS, &envelope),
                                 payload_of_bytes(peer->short_body, sizeof announcement), 0};
}

/* A body always starts at the start of its layout, so only contiguous data can be cut into segments. */
static struct transmission next_segment(const struct request *request)
{
    struct header header = {
        .kind = PACKET_DATA, .slot = request->next_segment, .receive_token = request->token};
    struct payload body = request->payload;
    int64_t offset = (int64_t)request->next_segment * SEGMENT_SIZE;
    if (!body.layout)
        body = payload_of_bytes(body.address + offset, minimum(body.bytes - offset, SEGMENT_SIZE));
    return (struct transmission){header, body, 0};
}

void send_load(struct peer *peer, struct request *request)
{
    if (request->kind == REQUEST_PACKET)
        peer->transmission = (struct transmission){request->header, request->body, 0};
    else if (request->state == REQUEST_QUEUED)
        peer->transmission = first_packet(peer, request);
    else
        peer->transmission = next_segment(request);
}

bool send_has_left(struct peer *peer, struct request *request)
{
    if (request->state == REQUEST_STREAMING && !request->payload.layout &&
        (int64_t)++request->next_segment * SEGMENT_SIZE < request->payload.bytes)
        return true;
    if (request->kind == REQUEST_SEND && peer->transmission.header.kind == PACKET_RTS)
        request->state = REQUEST_RTS_SENT;
    else
        request_complete(request, MPI_SUCCESS);
    return false;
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
