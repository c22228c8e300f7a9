/* Puts an endpoint's messages in order, and gives them to the engine. */
#include <stdlib.h>

#include "transport/ucx/endpoint.h"

static inline struct peer *sender_of(const struct fabric_endpoint *endpoint)
{
    return peer_of_sender(endpoint->connection->process);
}

/* A brief label comes with a message for the program alone, whose body may lie at any address. */
static ALWAYS_INLINE void deliver_brief(struct fabric_endpoint *endpoint, int tag, const void *data,
                                        int64_t length)
{
    endpoint->count.received++;
    endpoint->last_received.tag = tag;
    transport_callbacks.packet_arrived(sender_of(endpoint), &endpoint->last_received, data, length);
}

static void deliver(struct fabric_endpoint *endpoint, const struct header *header, const void *data,
                    int64_t length)
{
    struct peer *peer = sender_of(endpoint);
    endpoint->count.received++;
    endpoint->last_received = *header;
    if ((uintptr_t)data % 8 == 0) {
        transport_callbacks.packet_arrived(peer, header, data, length);
    } else {
        transport_callbacks.packet_begin(peer, header, length);
        transport_callbacks.packet_continue(peer, data, length);
    }
}

static bool is_next(const struct fabric_endpoint *endpoint, uint32_t sequence)
{
    return endpoint->may_deliver && sequence == (uint32_t)endpoint->count.received;
}

static NEVER_INLINE void keep(const struct ucx_label *label, bool is_brief, const void *data, size_t length)
{
    struct fabric_endpoint *endpoint = ucx_endpoint_find(label->endpoint);
    if (!endpoint || endpoint->is_cut)
        return;
    struct early_message *message = malloc(sizeof *message + length);
    if (!message)
        error_fatal("out of memory for a message of %zu bytes from UCX", length);
    struct early_message **link = &endpoint->early_messages;
    while (*link && (int32_t)((*link)->label.sequence - label->sequence) < 0)
        link = &(*link)->next;
    *message = (struct early_message){*link, *label, is_brief, (int64_t)length};
    copy_bytes(message->data, data, length);
    *link = message;
    ucx_endpoint_make_busy(endpoint);
}

static NEVER_INLINE void take_labelled(const void *raw_label, size_t label_length, const void *data,
                                       size_t length)
{
    struct ucx_label label;
    struct path_test_label path_test;
    if (label_length == sizeof path_test)
        ucx_path_test_receive(memcpy(&path_test, raw_label, sizeof path_test));
    if (label_length != sizeof label)
        return;
    memcpy(&label, raw_label, sizeof label);
    struct fabric_endpoint *endpoint = ucx_endpoint_find(label.endpoint);
    if (endpoint && is_next(endpoint, label.sequence))
        deliver(endpoint, &label.header, data, (int64_t)length);
    else
        keep(&label, false, data, length);
}

void ucx_take_message(const void *raw_label, size_t label_length, const void *data, size_t length)
{
    if (label_length != sizeof(struct brief_label)) {
        take_labelled(raw_label, label_length, data, length);
        return;
    }
    const struct brief_label *brief = raw_label;
    struct fabric_endpoint *endpoint = ucx_endpoint_find(brief->endpoint);
    if (likely(endpoint && is_next(endpoint, brief->sequence)))
        deliver_brief(endpoint, brief->tag, data, (int64_t)length);
    else
        keep(&(struct ucx_label){brief->endpoint, brief->sequence, {.tag = brief->tag}}, true, data, length);
}

bool ucx_deliver_early_messages(struct fabric_endpoint *endpoint)
{
    bool has_progressed = false;
    for (struct early_message *message;
         (message = endpoint->early_messages) && is_next(endpoint, message->label.sequence); free(message)) {
        endpoint->early_messages = message->next;
        if (message->is_brief)
            deliver_brief(endpoint, message->label.header.tag, message->data, message->length);
        else
            deliver(endpoint, &message->label.header, message->data, message->length);
        has_progressed = true;
    }
    return has_progressed;
}

void ucx_drop_early_messages(struct fabric_endpoint *endpoint)
{
    for (struct early_message *message; (message = endpoint->early_messages); free(message))
        endpoint->early_messages = message->next;
}
