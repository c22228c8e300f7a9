/* Feeds each peer's transport, one packet at a time and in order. */
#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/wait.h"

struct list backlogged_peers;

void backlog_remove(struct peer *peer, struct request *request)
{
    if (peer->backlog.first == &request->entry.link)
        peer->is_transmitting = false;
    list_remove(&peer->backlog, &request->entry.link);
    if (!peer->backlog.first) {
        list_remove(&backlogged_peers, &peer->backlogged);
        peer_update_express(peer);
    }
}

int backlog_detach_first(struct peer *peer)
{
    struct request *copy = packet_create(&peer->transmission.header, &peer->transmission.body);
    if (!copy)
        return fail_no_memory("a packet");
    struct link *first = peer->backlog.first;
    copy->entry.link = *first;
    *(first->next ? &first->next->previous : &peer->backlog.last) = &copy->entry.link;
    peer->backlog.first = &copy->entry.link;
    peer->transmission.body = copy->body;
    return MPI_SUCCESS;
}

static void append(struct peer *peer, struct request *request)
{
    if (!peer->backlog.first)
        list_append(&backlogged_peers, &peer->backlogged);
    list_append(&peer->backlog, &request->entry.link);
    peer->express_limit = -1;
}

static bool push(struct peer *peer)
{
    bool has_progressed = false;
    while (peer->backlog.first) {
        struct request *request = request_of_entry(peer->backlog.first);
        if (!peer->is_transmitting)
            send_load(peer, request);
        peer->is_transmitting = true;
        int64_t progress = peer->transmission.progress;
        if (!peer->transport->send(peer))
            return has_progressed || peer->transmission.progress != progress;
        has_progressed = true;
        peer->packets_sent++;
        backlog_remove(peer, request);
        if (send_has_left(peer, request))
            append(peer, request);
    }
    return has_progressed;
}

void backlog_add(struct peer *peer, struct request *request)
{
    bool was_empty = !peer->backlog.first;
    append(peer, request);
    if (was_empty)
        push(peer);
    /* A thread that sleeps must give the transport the chance to ask for a wake-up. */
    if (was_empty && peer->backlog.first)
        engine_note_change();
}

bool backlogs_push(void)
{
    bool has_progressed = false;
    struct link *last = backlogged_peers.last;
    for (struct link *link = backlogged_peers.first; link;) {
        struct link *next = link == last ? NULL : link->next;
        has_progressed |= push(CONTAINER_OF(link, struct peer, backlogged));
        link = next;
    }
    return has_progressed;
}
