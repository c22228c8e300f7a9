/* Puts an endpoint's messages in order, and gives them to the engine. */
#include <stdlib.h>

#include "transport/ucx/endpoint.h"

static inline struct peer *peer_of_endpoint(const struct ucx_endpoint *endpoint)
{
    struct process process = endpoint->connection->process;
    struct peer *peer = process.job->peers[process.rank];
    if (likely(peer))
        return peer;
    peer = peer_of(process);
    if (!peer)
        error_fatal("out of memory for a new peer");
    return peer;
}

static void begin_packet_if_first(struct ucx_endpoint *endpoint, const struct ucx_label *label)
{
    if (endpoint->packet_left > 0)
        return;
    endpoint->packet_left = label->packet_length;
    endpoint->last_header = label->header;
    packet_begin(peer_of_endpoint(endpoint), &label->header, label->packet_length);
}

static ALWAYS_INLINE void deliver_brief(struct ucx_endpoint *endpoint, int tag, const void *data,
                                        int64_t length)
{
    endpoint->last_header.tag = tag;
    packet_arrived(peer_of_endpoint(endpoint), &endpoint->last_header, data, length);
}

static void deliver(struct ucx_endpoint *endpoint, const struct ucx_label *label, const void *data,
                    int64_t length)
{
    if (label->packet_length == LENGTH_OF_BRIEF) {
        deliver_brief(endpoint, label->header.tag, data, length);
    } else if (endpoint->packet_left == 0 && length == label->packet_length && (uintptr_t)data % 8 == 0) {
        endpoint->last_header = label->header;
        packet_arrived(peer_of_endpoint(endpoint), &label->header, data, length);
    } else {
        begin_packet_if_first(endpoint, label);
        endpoint->packet_left -= length;
        packet_continue(peer_of_endpoint(endpoint), data, length);
    }
}

static void keep(struct ucx_endpoint *endpoint, const struct ucx_label *label, void *data, size_t length,
                 bool is_remote)
{
    struct ucx_held_message *held_message = malloc(sizeof *held_message + (is_remote ? 0 : length));
    if (!held_message)
        error_fatal("out of memory for a message of %zu bytes from UCX", length);
    struct ucx_held_message **place = &endpoint->held_messages;
    while (*place && (int32_t)((*place)->label.sequence - label->sequence) < 0)
        place = &(*place)->next;
    *held_message = (struct ucx_held_message){*place, *label, is_remote ? data : NULL, (int64_t)length};
    if (!is_remote && length > 0)
        memcpy(held_message->data, data, length);
    *place = held_message;
    ucx_endpoint_make_busy(endpoint);
}

static bool is_next(const struct ucx_endpoint *endpoint, uint32_t sequence)
{
    return endpoint->may_deliver && sequence == (uint32_t)endpoint->count.received;
}

static NEVER_INLINE void take_labelled(const struct ucx_label *label, void *data, size_t length,
                                       bool is_remote)
{
    struct ucx_endpoint *endpoint = ucx_endpoint_find(label->endpoint);
    if (!endpoint || endpoint->is_cut) {
        if (is_remote)
            ucx->drop(data);
    } else if (is_remote || !is_next(endpoint, label->sequence)) {
        keep(endpoint, label, data, length, is_remote);
    } else {
        endpoint->count.received++;
        deliver(endpoint, label, data, (int64_t)length);
    }
}

static void take_other(const void *raw_label, size_t label_length, void *data, size_t length, bool is_remote)
{
    struct ucx_label label = {0};
    struct path_test_label path_test;
    if (label_length == sizeof label) {
        memcpy(&label, raw_label, sizeof label);
    } else if (label_length == sizeof path_test) {
        memcpy(&path_test, raw_label, sizeof path_test);
        ucx_path_test_hear(&path_test);
    }
    take_labelled(&label, data, length, is_remote);
}

void ucx_endpoint_take_message(const void *raw_label, size_t label_length, void *data, size_t length,
                               bool is_remote)
{
    if (label_length != sizeof(struct brief_label) || is_remote) {
        take_other(raw_label, label_length, data, length, is_remote);
        return;
    }
    const struct brief_label *brief = raw_label;
    struct ucx_endpoint *endpoint = ucx_endpoint_find(brief->endpoint);
    if (likely(endpoint && is_next(endpoint, brief->sequence))) {
        endpoint->count.received++;
        deliver_brief(endpoint, brief->tag, data, (int64_t)length);
    } else {
        struct ucx_label label = {brief->endpoint, brief->sequence, {.tag = brief->tag}, LENGTH_OF_BRIEF};
        take_labelled(&label, data, length, false);
    }
}

/* Straight into the packet's target, if that is contiguous and has room. */
static void start_fetch(struct ucx_endpoint *endpoint, struct ucx_held_message *held_message)
{
    begin_packet_if_first(endpoint, &held_message->label);
    const struct reception *reception = &peer_of_endpoint(endpoint)->reception;
    bool is_direct =
        !reception->target.layout && held_message->length <= reception->target.bytes - reception->position;
    endpoint->fetched = is_direct ? NULL : malloc(held_message->length);
    if (!is_direct && !endpoint->fetched)
        error_fatal("out of memory for a long message from UCX");
    char *target = is_direct ? reception->target.address + reception->position : endpoint->fetched;
    endpoint->fetching = ucx->fetch(held_message->remote, target, held_message->length);
    endpoint->is_fetching = true;
    endpoint->needs_flush = true; /* UCX tells the sender when it is done */
}

static void finish_fetch(struct ucx_endpoint *endpoint, int64_t length)
{
    endpoint->is_fetching = false;
    endpoint->packet_left -= length;
    if (endpoint->fetching.failure) {
        endpoint->may_deliver = false;
        ucx_endpoint_fail(endpoint, endpoint->fetching.failure);
    } else if (endpoint->fetched) {
        packet_continue(peer_of_endpoint(endpoint), endpoint->fetched, length);
    } else {
        packet_advance(peer_of_endpoint(endpoint), length);
    }
    free(endpoint->fetched);
    endpoint->fetched = NULL;
}

static bool is_due(const struct ucx_endpoint *endpoint)
{
    return endpoint->held_messages && is_next(endpoint, endpoint->held_messages->label.sequence);
}

bool ucx_endpoint_deliver(struct ucx_endpoint *endpoint)
{
    bool has_progressed = false;
    while (is_due(endpoint)) {
        struct ucx_held_message *held_message = endpoint->held_messages;
        if (held_message->remote && !endpoint->is_fetching) {
            start_fetch(endpoint, held_message);
            has_progressed = true;
        }
        if (!ucx->is_done(&endpoint->fetching))
            break;
        endpoint->held_messages = held_message->next;
        endpoint->count.received++;
        if (held_message->remote)
            finish_fetch(endpoint, held_message->length);
        else
            deliver(endpoint, &held_message->label, held_message->data, held_message->length);
        free(held_message);
        has_progressed = true;
    }
    return has_progressed;
}

/* Only the first held message can be in the course of being fetched, and UCX has taken that one's data back.
 */
void ucx_endpoint_drop_held_messages(struct ucx_endpoint *endpoint)
{
    ucx->abandon(&endpoint->fetching);
    while (endpoint->held_messages) {
        struct ucx_held_message *held_message = endpoint->held_messages;
        endpoint->held_messages = held_message->next;
        if (held_message->remote && !endpoint->is_fetching)
            ucx->drop(held_message->remote);
        endpoint->is_fetching = false;
        free(held_message);
    }
}
