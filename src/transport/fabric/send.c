/* Sends the engine's packets as the provider's messages, several at a time. */
#include <stdlib.h>

#include "os/large_stack.h"
#include "transport/fabric/endpoint.h"

static struct fabric_send *send_at(struct fabric_endpoint *endpoint, int position)
{
    return &endpoint->sends[(endpoint->oldest_send + position) % FABRIC_SEND_DEPTH];
}

/* Frees the place of the oldest message in flight, if that has been sent. One that has failed keeps its
 * place, until the peer is lost or turns out to have exited. */
static bool retire_oldest(struct fabric_endpoint *endpoint)
{
    struct fabric_send *send = send_at(endpoint, 0);
    if (endpoint->send_count == 0 || !endpoint->may_send || !provider->is_done(&send->operation))
        return false;
    if (send->operation.failure) {
        fabric_endpoint_fail(endpoint, send->operation.failure);
        return false;
    }
    free(send->packed);
    send->packed = NULL;
    endpoint->oldest_send++;
    endpoint->send_count--;
    return true;
}

/* The next bytes of the body, where the provider may read them for as long as it needs to. */
static const void *data_of(struct fabric_send *send, const struct transmission *transmission, int64_t bytes)
{
    const struct payload *body = &transmission->body;
    bool is_copied = fabric_port.message_limit && !fabric_port.reads_data_later;
    if (!body->layout && (!transmission->is_transient || is_copied))
        return address_add(body->address, transmission->progress);
    send->packed = malloc(bytes + 1);
    if (!send->packed)
        error_fatal("out of memory for packing a message");
    transmission_read(transmission, transmission->progress, send->packed, bytes);
    return send->packed;
}

/* True if the message ends the packet. */
static bool start_message(struct fabric_endpoint *endpoint, struct transmission *transmission)
{
    struct fabric_send *send = send_at(endpoint, endpoint->send_count++);
    int64_t left = transmission->body.bytes - transmission->progress;
    int64_t bytes = fabric_port.message_limit ? minimum(left, (int64_t)fabric_port.message_limit) : left;
    enum label_length first_length = bytes == left ? LABEL_WHOLE : LABEL_FIRST;
    send->ends_packet = bytes == left;
    send->label = (struct label){endpoint->other_id, (uint32_t)endpoint->sent++,
                                 .header = transmission->header, .length = transmission->body.bytes};
    send->operation =
        provider->send(endpoint->handle, &send->label, transmission->progress ? LABEL_PIECE : first_length,
                       data_of(send, transmission, bytes), bytes);
    transmission->progress += bytes;
    endpoint->last_sent = transmission->header;
    return send->ends_packet;
}

static int start_packet(void *argument)
{
    struct peer *peer = argument;
    struct fabric_endpoint *endpoint = peer->link;
    bool has_ended = false;
    while (!has_ended && endpoint->send_count < FABRIC_SEND_DEPTH) {
        has_ended = start_message(endpoint, &peer->transmission);
        if (endpoint->send_count == 1 && retire_oldest(endpoint) && has_ended)
            return SEND_DONE;
    }
    fabric_endpoint_make_busy(endpoint);
    return has_ended ? SEND_IN_FLIGHT : SEND_BLOCKED;
}

/* UCX chooses its protocols at the first send of each kind, with about 15 KiB of stack. */
enum send_result fabric_send(struct peer *peer)
{
    const struct fabric_endpoint *endpoint = peer->link;
    struct connection *connection = endpoint->connection;
    if (!endpoint->may_send || connection->has_sent_leave ||
        (unlikely(connection->frames.has_sent_done) && !frames_retract_done(&connection->frames)))
        return SEND_BLOCKED;
    return likely(large_stack_is_current()) ? start_packet(peer) : large_stack_call(start_packet, peer);
}

static bool differ_in_tag_at_most(const struct header *one, const struct header *other)
{
    return memcmp(one, other, offsetof(struct header, tag)) == 0;
}

bool fabric_send_at_once(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    struct fabric_endpoint *endpoint = peer->link;
    if (unlikely(!endpoint->may_send || endpoint->connection->frames.has_sent_done ||
                 !differ_in_tag_at_most(header, &endpoint->last_sent)))
        return false;
    uint32_t label[] = {endpoint->other_id, (uint32_t)endpoint->sent, (uint32_t)header->tag};
    if (unlikely(!provider->send_at_once(endpoint->handle, label, LABEL_BRIEF, body, length)))
        return false;
    endpoint->sent++;
    return true;
}

struct copy {
    struct fabric_endpoint *endpoint;
    const struct label *label;
    enum label_length label_length;
    const void *data;
    size_t length;
};

static int send_copy(void *argument)
{
    const struct copy *copy = argument;
    const char *failure = provider->send_copy(copy->endpoint->handle, copy->label, copy->label_length,
                                              copy->data, copy->length);
    if (failure)
        fabric_endpoint_fail(copy->endpoint, failure);
    return 0;
}

void fabric_send_copy(struct fabric_endpoint *endpoint, const struct label *label,
                      enum label_length label_length, const void *data, size_t length)
{
    if (endpoint->handle && !endpoint->failure[0])
        large_stack_call(send_copy, &(struct copy){endpoint, label, label_length, data, length});
}

bool fabric_complete_sends(struct fabric_endpoint *endpoint)
{
    bool has_progressed = false;
    for (; retire_oldest(endpoint); has_progressed = true)
        if (send_at(endpoint, FABRIC_SEND_DEPTH - 1)->ends_packet)
            transport_callbacks.packet_sent(fabric_peer_of(endpoint));
    return has_progressed;
}

/* The provider may still read the labels and the packed bodies, so those stay as long as the endpoint. */
void fabric_abandon_sends(struct fabric_endpoint *endpoint, bool counts_as_sent)
{
    for (; endpoint->send_count > 0; endpoint->send_count--, endpoint->oldest_send++) {
        struct fabric_send *send = send_at(endpoint, 0);
        provider->abandon(&send->operation);
        if (counts_as_sent && send->ends_packet)
            transport_callbacks.packet_sent(fabric_peer_of(endpoint));
    }
}
