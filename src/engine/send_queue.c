/* Feeds each peer's transport, one packet at a time and in order. */
#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/wait.h"

struct list peers_with_queued_sends;

void send_queue_remove(struct peer *peer, struct request *request)
{
    if (peer->send_queue.first == &request->entry.link)
        peer->is_transmitting = false;
    list_remove(&peer->send_queue, &request->entry.link);
    if (!peer->send_queue.first) {
        list_remove(&peers_with_queued_sends, &peer->sending_link);
        peer_update_fast_path(peer);
    }
}

int send_queue_detach_first(struct peer *peer)
{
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

static void append(struct peer *peer, struct request *request)
{
    if (!peer->send_queue.first)
        list_append(&peers_with_queued_sends, &peer->sending_link);
    list_append(&peer->send_queue, &request->entry.link);
    peer->fast_path_limit = -1;
}

static bool push(struct peer *peer)
{
    bool has_progressed = false;
    while (peer->send_queue.first) {
        struct request *request = request_of_entry(peer->send_queue.first);
        if (!peer->is_transmitting)
            send_load(peer, request);
        peer->is_transmitting = true;
        int64_t progress = peer->transmission.progress;
        if (!peer->transport->send(peer))
            return has_progressed || peer->transmission.progress != progress;
        has_progressed = true;
        peer->packets_sent++;
        send_queue_remove(peer, request);
        if (send_has_left(peer, request))
            append(peer, request);
    }
    return has_progressed;
}

void send_queue_add(struct peer *peer, struct request *request)
{
    bool was_empty = !peer->send_queue.first;
    append(peer, request);
    if (was_empty)
        push(peer);
    /* A thread that sleeps must give the transport the chance to ask for a wake-up. */
    if (was_empty && peer->send_queue.first)
        engine_note_change();
}

bool send_queues_push(void)
{
    bool has_progressed = false;
    struct link *last = peers_with_queued_sends.last;
    for (struct link *link = peers_with_queued_sends.first; link;) {
        struct link *next = link == last ? NULL : link->next;
        has_progressed |= push(CONTAINER_OF(link, struct peer, sending_link));
        link = next;
    }
    return has_progressed;
}
