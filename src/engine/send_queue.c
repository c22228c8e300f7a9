#include "engine/send_queue.h"

#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/wait.h"

enum { BYTES_OF_A_PUSH = MIB };

struct list sending_peers;

/* Follows each change to the queue or to what is in flight. */
static void update_peer(struct peer *peer)
{
    if (peer_is_sending(peer) && !peer->is_listed)
        list_append(&sending_peers, &peer->sending_link);
    else if (!peer_is_sending(peer) && peer->is_listed)
        list_remove(&sending_peers, &peer->sending_link);
    peer->is_listed = peer_is_sending(peer);
    peer_update_fast_path(peer);
}

static void unqueue(struct peer *peer, struct request *request)
{
    if (peer->send_queue.first == &request->entry.link)
        peer->is_transmitting = false;
    list_remove(&peer->send_queue, &request->entry.link);
}

void send_queue_remove(struct peer *peer, struct request *request)
{
    unqueue(peer, request);
    update_peer(peer);
}

int send_queue_detach_first(struct peer *peer)
{
    ASSERT(peer->is_transmitting && peer->transmission.layout_offset == 0);
    struct request *copy = packet_create(&peer->transmission.header, &peer->transmission.body);
    if (!copy)
        return fail_no_memory("a packet");
    struct link *first = peer->send_queue.first;
    copy->entry.link = *first;
    *(first->next ? &first->next->previous : &peer->send_queue.last) = &copy->entry.link;
    peer->send_queue.first = &copy->entry.link;
    peer->transmission.body = copy->body;
    return MPI_SUCCESS;
}

/* A request to send that is not in `short_body` holds a registration or an IPC handle. */
void send_queue_reconsider_first(struct peer *peer)
{
    if (!peer->is_transmitting || peer->transmission.progress > 0)
        return;
    const struct request *request = request_of_entry(peer->send_queue.first);
    const struct transmission *packet = &peer->transmission;
    if (request->kind == REQUEST_SEND && !(request->flags & REQUEST_CANCELLING) &&
        (packet->header.kind == PACKET_EAGER || packet->body.address == (char *)peer->short_body))
        peer->is_transmitting = false;
}

/* The transport has taken the request's last packet. */
static void complete_after_flight(struct peer *peer, struct request *request)
{
    if (peer->packets_in_flight == 0) {
        request_complete(request, MPI_SUCCESS);
        return;
    }
    request->state = REQUEST_STREAMING;
    request->last_packet = peer->packets_completed + peer->packets_in_flight;
    list_append(&peer->sends_in_flight, &request->entry.link);
}

void send_queue_complete_oldest(struct peer *peer)
{
    if (peer->error)
        return;
    ASSERT(peer->packets_in_flight > 0);
    peer->packets_in_flight--;
    peer->packets_completed++;
    update_peer(peer);
    struct link *oldest = peer->sends_in_flight.first;
    if (oldest && request_of_entry(oldest)->last_packet == peer->packets_completed) {
        list_remove(&peer->sends_in_flight, oldest);
        request_complete(request_of_entry(oldest), MPI_SUCCESS);
    }
}

/* False if the transport has no room for the rest of the packet. */
static bool offer(struct peer *peer, struct request *request)
{
    if (!peer->is_transmitting)
        send_load(peer, request);
    peer->is_transmitting = true;
    enum send_result result = peer->transport->send(peer);
    if (result == SEND_BLOCKED)
        return false;
    ASSERT(result == SEND_IN_FLIGHT || peer->packets_in_flight == 0);
    peer->packets_in_flight += result == SEND_IN_FLIGHT;
    peer->packets_sent++;
    unqueue(peer, request);
    return true;
}

/* A transport that takes every packet at once would keep the caller here for the whole of a long message,
 * without polling. So a push starts no further segment once it has streamed BYTES_OF_A_PUSH. */
static bool push(struct peer *peer)
{
    int64_t streamed = 0;
    uint64_t packets = peer->packets_sent;
    int64_t progress = peer->is_transmitting ? peer->transmission.progress : 0;
    while (peer->send_queue.first && peer->packets_in_flight < peer->transport->send_depth) {
        struct request *request = request_of_entry(peer->send_queue.first);
        if ((streamed >= BYTES_OF_A_PUSH && request->state == REQUEST_STREAMING) || !offer(peer, request))
            break;
        enum send_stage stage = send_advance(peer, request);
        if (stage == SEND_HAS_MORE) {
            list_append(&peer->send_queue, &request->entry.link);
            streamed += peer->transmission.body.bytes;
        }
        if (stage == SEND_HAS_ENDED)
            complete_after_flight(peer, request);
    }
    update_peer(peer);
    return peer->packets_sent != packets ||
           (peer->is_transmitting && peer->transmission.progress != progress);
}

void send_queue_add(struct peer *peer, struct request *request)
{
    bool was_empty = !peer->send_queue.first;
    list_append(&peer->send_queue, &request->entry.link);
    if (!was_empty)
        return;
    push(peer);
    /* A thread that sleeps must give the transport the chance to ask for a wake-up. */
    if (peer_is_sending(peer))
        engine_mark_changed();
}

void send_queue_fail(struct peer *peer, int error)
{
    peer->packets_in_flight = 0;
    for (struct link *link; (link = peer->sends_in_flight.first);) {
        list_remove(&peer->sends_in_flight, link);
        request_complete(request_of_entry(link), error);
    }
    while (peer->send_queue.first) {
        struct request *request = request_of_entry(peer->send_queue.first);
        unqueue(peer, request);
        if (request->kind == REQUEST_SEND && request->state == REQUEST_QUEUED)
            rendezvous_end_send(request, error);
        else
            request_complete(request, error);
    }
    update_peer(peer);
}

bool send_queues_push(void)
{
    bool has_progressed = false;
    for (struct link *link = sending_peers.first, *next; link; link = next) {
        next = link->next;
        has_progressed |= push(CONTAINER_OF(link, struct peer, sending_link));
    }
    return has_progressed;
}
