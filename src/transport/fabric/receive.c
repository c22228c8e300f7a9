/* Puts an endpoint's messages in order, and gives them to the engine. */
#include <stdlib.h>

#include "transport/fabric/endpoint.h"

static inline struct peer *sender_of(const struct fabric_endpoint *endpoint)
{
    return peer_of_sender(endpoint->connection->process);
}

/* A brief label comes with a message for the program alone, whose body may lie at any address. */
static ALWAYS_INLINE void deliver_brief(struct fabric_endpoint *endpoint, int tag, const void *data,
                                        int64_t length)
{
    endpoint->last_received.tag = tag;
    transport_callbacks.packet_arrived(sender_of(endpoint), &endpoint->last_received, data, length);
}

static void deliver_start(struct fabric_endpoint *endpoint, struct header header, int64_t total,
                          const void *data, int64_t length)
{
    struct peer *peer = sender_of(endpoint);
    endpoint->last_received = header;
    if (length == total && (uintptr_t)data % 8 == 0) {
        transport_callbacks.packet_arrived(peer, &header, data, length);
    } else {
        transport_callbacks.packet_begin(peer, &header, total);
        transport_callbacks.packet_continue(peer, data, length);
    }
}

/* The engine may have freed its peer of another job, and the rest of the packet with it. */
static void deliver_piece(const struct fabric_endpoint *endpoint, const void *data, int64_t length)
{
    struct peer *peer = fabric_peer_of(endpoint);
    if (peer && length <= peer->reception.length - peer->reception.position)
        transport_callbacks.packet_continue(peer, data, length);
}

static void deliver(struct fabric_endpoint *endpoint, const struct label *label, enum label_length kind,
                    const void *data, int64_t length)
{
    endpoint->received++;
    if (kind == LABEL_WHOLE || kind == LABEL_FIRST)
        deliver_start(endpoint, label->header, kind == LABEL_WHOLE ? length : label->length, data, length);
    else if (kind == LABEL_PIECE)
        deliver_piece(endpoint, data, length);
    else if (kind == LABEL_BRIEF)
        deliver_brief(endpoint, label->tag, data, length);
    else if (kind == LABEL_DONE)
        fabric_take_done(endpoint, label->received);
}

static bool is_next(const struct fabric_endpoint *endpoint, uint32_t sequence)
{
    return endpoint->may_deliver && sequence == (uint32_t)endpoint->received;
}

static void keep(struct fabric_endpoint *endpoint, const struct label *label, enum label_length kind,
                 const void *data, size_t length)
{
    struct early_message *message = malloc(sizeof *message + length);
    if (!message)
        error_fatal("out of memory for a message of %zu bytes from the fabric", length);
    struct early_message **link = &endpoint->early_messages;
    while (*link && (int32_t)((*link)->label.sequence - label->sequence) < 0)
        link = &(*link)->next;
    *message = (struct early_message){*link, *label, kind, (int64_t)length};
    copy_bytes(message->data, data, length);
    *link = message;
}

static NEVER_INLINE void take_any(const void *raw_label, size_t label_length, const void *data, size_t length)
{
    struct label label = {0};
    if (label_length > sizeof label)
        return;
    memcpy(&label, raw_label, label_length);
    if (label_length == LABEL_GREETING) {
        fabric_keep_greeting(label.endpoint, data, length);
        return;
    }
    struct fabric_endpoint *endpoint = fabric_endpoint_find(label.endpoint);
    if (!endpoint || endpoint->is_cut)
        return;
    if (is_next(endpoint, label.sequence))
        deliver(endpoint, &label, label_length, data, (int64_t)length);
    else
        keep(endpoint, &label, label_length, data, length);
    if (endpoint->early_messages)
        fabric_endpoint_make_busy(endpoint);
}

void fabric_take_message(const void *label, size_t label_length, const void *data, size_t length)
{
    if (label_length == LABEL_BRIEF) {
        uint32_t words[LABEL_BRIEF / sizeof(uint32_t)];
        memcpy(words, label, sizeof words);
        struct fabric_endpoint *endpoint = fabric_endpoint_find(words[0]);
        if (likely(endpoint && is_next(endpoint, words[1]) && !endpoint->early_messages)) {
            endpoint->received++;
            deliver_brief(endpoint, (int)words[2], data, (int64_t)length);
            return;
        }
    }
    take_any(label, label_length, data, length);
}

bool fabric_deliver_early_messages(struct fabric_endpoint *endpoint)
{
    bool has_progressed = false;
    for (struct early_message *message;
         (message = endpoint->early_messages) && is_next(endpoint, message->label.sequence); free(message)) {
        endpoint->early_messages = message->next;
        deliver(endpoint, &message->label, message->label_length, message->data, message->length);
        has_progressed = true;
    }
    return has_progressed;
}

void fabric_drop_early_messages(struct fabric_endpoint *endpoint)
{
    for (struct early_message *message; (message = endpoint->early_messages); free(message))
        endpoint->early_messages = message->next;
}
