/* Sends the engine's packets as active messages, several at a time. */
#include <stdlib.h>

#include "os/large_stack.h"
#include "transport/ucx/endpoint.h"

static struct ucx_send *send_at(struct fabric_endpoint *endpoint, int position)
{
    return &endpoint->sends[(endpoint->oldest_send + position) % UCX_SEND_DEPTH];
}

/* Frees the place of the oldest packet in flight, if that has been sent. One that has failed keeps its place,
 * until the peer is lost or turns out to have exited. */
static bool retire_oldest(struct fabric_endpoint *endpoint)
{
    struct ucx_send *send = send_at(endpoint, 0);
    if (endpoint->send_count == 0 || !endpoint->may_send || !ucx->is_done(&send->operation))
        return false;
    if (send->operation.failure) {
        ucx_endpoint_fail(endpoint, send->operation.failure);
        return false;
    }
    free(send->packed);
    send->packed = NULL;
    endpoint->oldest_send++;
    endpoint->send_count--;
    return true;
}

static const void *body_of(struct ucx_send *send, const struct transmission *transmission)
{
    const struct payload *body = &transmission->body;
    if (!body->layout && !transmission->is_transient)
        return body->address;
    send->packed = malloc(body->bytes + 1);
    if (!send->packed)
        error_fatal("out of memory for packing a message");
    transmission_read(transmission, 0, send->packed, body->bytes);
    return send->packed;
}

static int start_send(void *argument)
{
    const struct peer *peer = argument;
    const struct transmission *transmission = &peer->transmission;
    struct fabric_endpoint *endpoint = peer->link;
    ASSERT(endpoint->send_count < UCX_SEND_DEPTH);
    struct ucx_send *send = send_at(endpoint, endpoint->send_count++);
    send->label =
        (struct ucx_label){endpoint->other_id, (uint32_t)endpoint->count.sent++, transmission->header};
    send->operation = ucx->send(endpoint->handle, &send->label, sizeof send->label,
                                body_of(send, transmission), transmission->body.bytes);
    endpoint->last_sent = transmission->header;
    endpoint->needs_flush = true;
    if (endpoint->send_count == 1 && retire_oldest(endpoint))
        return SEND_DONE;
    ucx_endpoint_make_busy(endpoint);
    return SEND_IN_FLIGHT;
}

/* UCX chooses its protocols at the first send of each kind, with about 15 KiB of stack. */
enum send_result ucx_send(struct peer *peer)
{
    const struct fabric_endpoint *endpoint = peer->link;
    struct connection *connection = endpoint->connection;
    if (!endpoint->may_send || connection->has_sent_leave ||
        (unlikely(connection->frames.has_sent_done) && !frames_retract_done(&connection->frames)))
        return SEND_BLOCKED;
    return large_stack_call(start_send, peer);
}

static bool differ_in_tag_at_most(const struct header *one, const struct header *other)
{
    return memcmp(one, other, offsetof(struct header, tag)) == 0;
}

bool ucx_send_at_once(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    struct fabric_endpoint *endpoint = peer->link;
    if (unlikely(!endpoint->may_send || endpoint->connection->frames.has_sent_done ||
                 !differ_in_tag_at_most(header, &endpoint->last_sent)))
        return false;
    struct brief_label label = {endpoint->other_id, (uint32_t)endpoint->count.sent, header->tag};
    if (unlikely(!ucx->send_at_once(endpoint->handle, &label, sizeof label, body, length)))
        return false;
    endpoint->count.sent++;
    endpoint->needs_flush = true;
    return true;
}

bool ucx_complete_sends(struct fabric_endpoint *endpoint)
{
    bool has_progressed = false;
    for (; retire_oldest(endpoint); has_progressed = true)
        transport_callbacks.packet_sent(ucx_peer_of(endpoint));
    return has_progressed;
}

/* UCX may still read the labels and the packed bodies, so those stay as long as the endpoint. */
void ucx_abandon_sends(struct fabric_endpoint *endpoint, bool counts_as_sent)
{
    for (; endpoint->send_count > 0; endpoint->send_count--, endpoint->oldest_send++) {
        ucx->abandon(&send_at(endpoint, 0)->operation);
        if (counts_as_sent)
            transport_callbacks.packet_sent(ucx_peer_of(endpoint));
    }
}
