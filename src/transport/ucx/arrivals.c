/* Puts a line's messages in order, and gives them to the engine. */
#include <stdlib.h>

#include "transport/ucx/endpoint.h"

static inline struct peer *peer_of_line(const struct ucx_line *line)
{
    struct process process = line->channel->process;
    struct peer *peer = process.job->peers[process.rank];
    if (likely(peer))
        return peer;
    peer = peer_of(process);
    if (!peer)
        error_fatal("out of memory for a new peer");
    return peer;
}

static void begin_packet_if_first(struct ucx_line *line, const struct ucx_label *label)
{
    if (line->packet_left > 0)
        return;
    line->packet_left = label->packet_length;
    line->last_header = label->header;
    packet_begin(peer_of_line(line), &label->header, label->packet_length);
}

static ALWAYS_INLINE void deliver_brief(struct ucx_line *line, int tag, const void *data, int64_t length)
{
    line->last_header.tag = tag;
    packet_arrived(peer_of_line(line), &line->last_header, data, length);
}

static void deliver(struct ucx_line *line, const struct ucx_label *label, const void *data, int64_t length)
{
    if (label->packet_length == LENGTH_OF_BRIEF) {
        deliver_brief(line, label->header.tag, data, length);
    } else if (line->packet_left == 0 && length == label->packet_length && (uintptr_t)data % 8 == 0) {
        line->last_header = label->header;
        packet_arrived(peer_of_line(line), &label->header, data, length);
    } else {
        begin_packet_if_first(line, label);
        line->packet_left -= length;
        packet_continue(peer_of_line(line), data, length);
    }
}

static void keep(struct ucx_line *line, const struct ucx_label *label, void *data, size_t length,
                 bool is_remote)
{
    struct ucx_parcel *parcel = malloc(sizeof *parcel + (is_remote ? 0 : length));
    if (!parcel)
        error_fatal("out of memory for a message of %zu bytes from UCX", length);
    struct ucx_parcel **place = &line->parcels;
    while (*place && (int32_t)((*place)->label.sequence - label->sequence) < 0)
        place = &(*place)->next;
    *parcel = (struct ucx_parcel){*place, *label, is_remote ? data : NULL, (int64_t)length};
    if (!is_remote && length > 0)
        memcpy(parcel->data, data, length);
    *place = parcel;
    ucx_line_make_busy(line);
}

static bool is_next(const struct ucx_line *line, uint32_t sequence)
{
    return line->may_deliver && sequence == (uint32_t)line->count.received;
}

static NEVER_INLINE void take_labelled(const struct ucx_label *label, void *data, size_t length,
                                       bool is_remote)
{
    struct ucx_line *line = ucx_line_find(label->line);
    if (!line || line->is_cut) {
        if (is_remote)
            ucx->drop(data);
    } else if (is_remote || !is_next(line, label->sequence)) {
        keep(line, label, data, length, is_remote);
    } else {
        line->count.received++;
        deliver(line, label, data, (int64_t)length);
    }
}

static void take_other(const void *raw_label, size_t label_length, void *data, size_t length, bool is_remote)
{
    struct ucx_label label = {0};
    struct trial_label trial;
    if (label_length == sizeof label) {
        memcpy(&label, raw_label, sizeof label);
    } else if (label_length == sizeof trial) {
        memcpy(&trial, raw_label, sizeof trial);
        ucx_trial_hear(&trial);
    }
    take_labelled(&label, data, length, is_remote);
}

void ucx_line_take_message(const void *raw_label, size_t label_length, void *data, size_t length,
                           bool is_remote)
{
    if (label_length != sizeof(struct brief_label) || is_remote) {
        take_other(raw_label, label_length, data, length, is_remote);
        return;
    }
    const struct brief_label *brief = raw_label;
    struct ucx_line *line = ucx_line_find(brief->line);
    if (likely(line && is_next(line, brief->sequence))) {
        line->count.received++;
        deliver_brief(line, brief->tag, data, (int64_t)length);
    } else {
        struct ucx_label label = {brief->line, brief->sequence, {.tag = brief->tag}, LENGTH_OF_BRIEF};
        take_labelled(&label, data, length, false);
    }
}

/* Straight into the packet's target, if that is contiguous and has room. */
static void start_fetch(struct ucx_line *line, struct ucx_parcel *parcel)
{
    begin_packet_if_first(line, &parcel->label);
    const struct reception *reception = &peer_of_line(line)->reception;
    bool is_direct =
        !reception->target.layout && parcel->length <= reception->target.bytes - reception->position;
    line->fetched = is_direct ? NULL : malloc(parcel->length);
    if (!is_direct && !line->fetched)
        error_fatal("out of memory for a long message from UCX");
    char *target = is_direct ? reception->target.address + reception->position : line->fetched;
    line->fetching = ucx->fetch(parcel->remote, target, parcel->length);
    line->is_fetching = true;
    line->needs_flush = true; /* UCX tells the sender when it is done */
}

static void finish_fetch(struct ucx_line *line, int64_t length)
{
    line->is_fetching = false;
    line->packet_left -= length;
    if (line->fetching.failure) {
        line->may_deliver = false;
        ucx_line_fail(line, line->fetching.failure);
    } else if (line->fetched) {
        packet_continue(peer_of_line(line), line->fetched, length);
    } else {
        packet_advance(peer_of_line(line), length);
    }
    free(line->fetched);
    line->fetched = NULL;
}

static bool is_due(const struct ucx_line *line)
{
    return line->parcels && is_next(line, line->parcels->label.sequence);
}

bool ucx_line_deliver(struct ucx_line *line)
{
    bool has_progressed = false;
    while (is_due(line)) {
        struct ucx_parcel *parcel = line->parcels;
        if (parcel->remote && !line->is_fetching) {
            start_fetch(line, parcel);
            has_progressed = true;
        }
        if (!ucx->is_done(&line->fetching))
            break;
        line->parcels = parcel->next;
        line->count.received++;
        if (parcel->remote)
            finish_fetch(line, parcel->length);
        else
            deliver(line, &parcel->label, parcel->data, parcel->length);
        free(parcel);
        has_progressed = true;
    }
    return has_progressed;
}

/* Only the first parcel can be in the course of being fetched, and UCX has taken that one's data back. */
void ucx_line_drop_parcels(struct ucx_line *line)
{
    ucx->abandon(&line->fetching);
    while (line->parcels) {
        struct ucx_parcel *parcel = line->parcels;
        line->parcels = parcel->next;
        if (parcel->remote && !line->is_fetching)
            ucx->drop(parcel->remote);
        line->is_fetching = false;
        free(parcel);
    }
}
