/* How lines begin and end, and the memos that settle both. */
#include "transport/ucx/line.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"
#include "base/system.h"
#include "transport/tcp/polling.h"
#include "transport/ucx/ucx.h"

/* A line's id is its slot, and above that a count that tells it from the slot's earlier lines. */
enum { SLOT_BITS = 20, SLOT_LIMIT = 1 << SLOT_BITS };

/* The `lane` of a memo's header. */
enum { MEMO_INTRODUCTION, MEMO_TALLY };

bool ucx_has_had_lines;
struct list ucx_busy_lines;

static struct {
    struct ucx_line **lines;
    uint32_t slots;
    uint32_t lines_made;
} table;

struct ucx_line *ucx_line_find(uint32_t id)
{
    uint32_t slot = id % SLOT_LIMIT;
    struct ucx_line *line = slot < table.slots ? table.lines[slot] : NULL;
    return line && line->id == id ? line : NULL;
}

struct ucx_line *ucx_line_next(uint32_t *slot)
{
    struct ucx_line *line = NULL;
    while (!line && *slot < table.slots)
        line = table.lines[(*slot)++];
    return line;
}

static bool find_free_slot(uint32_t *slot)
{
    for (*slot = 0; *slot < table.slots; ++*slot)
        if (!table.lines[*slot])
            return true;
    uint32_t slots = 2 * table.slots + 16;
    struct ucx_line **lines =
        slots < SLOT_LIMIT ? realloc(table.lines, slots * sizeof(struct ucx_line *)) : NULL;
    if (!lines)
        return false;
    memset(lines + table.slots, 0, (slots - table.slots) * sizeof(struct ucx_line *));
    table.lines = lines;
    table.slots = slots;
    return true;
}

void ucx_line_make_busy(struct ucx_line *line)
{
    if (!line->is_busy)
        list_append(&ucx_busy_lines, &line->busy);
    line->is_busy = true;
}

static void post_memo(struct ucx_line *line, struct header header, const void *body, size_t length)
{
    header.kind = HEADER_KIND_OF_TRANSPORTS;
    line->memo = (struct transmission){.header = header, .body = payload_of_bytes(body, (int64_t)length)};
    line->has_memo = true;
    ucx_line_make_busy(line);
}

static void send_memo(struct ucx_line *line)
{
    line->has_memo = !channel_send(line->channel, &line->memo);
    if (line->has_memo)
        polling_expect(line->channel);
}

bool ucx_lines_serve_busy(void)
{
    bool has_progressed = false;
    for (struct link *link = ucx_busy_lines.first, *next; link; link = next) {
        struct ucx_line *line = CONTAINER_OF(link, struct ucx_line, busy);
        if (line->has_memo)
            send_memo(line);
        has_progressed |= ucx_line_deliver(line);
        next = link->next;
        line->is_busy = line->parcels || line->has_memo;
        if (!line->is_busy)
            list_remove(&ucx_busy_lines, link);
    }
    return has_progressed;
}

/* UCX fails in the same way whether its peer has died or has finalized and is exiting. In the second case the
 * channel has the excuse by now, and gets as long to end as a silent host would. */
static void hold_inquest(struct alarm *alarm)
{
    struct ucx_line *line = CONTAINER_OF(alarm, struct ucx_line, inquest);
    if (!channel_catch_up(line->channel))
        return;
    if (line->channel->frames.heard_done && !line->was_adjourned) {
        line->was_adjourned = true;
        alarm_set(alarm, settings.link_timeout * SECOND);
    } else {
        channel_fail(line->channel, "is lost: %s", line->failure);
    }
}

void ucx_line_fail(struct ucx_line *line, const char *reason)
{
    line->may_send = false;
    if (line->channel->state != CHANNEL_OPEN || line->inquest.due)
        return;
    snprintf(line->failure, sizeof line->failure, "%s", reason);
    alarm_set(&line->inquest, 0);
}

struct ucx_line *ucx_line_of(struct tcp_channel *channel)
{
    if (channel->ucx_line)
        return channel->ucx_line;
    uint32_t slot;
    struct ucx_line *line = find_free_slot(&slot) ? malloc(sizeof *line) : NULL;
    if (!line)
        error_fatal("out of memory for a connection over UCX");
    uint32_t id = ++table.lines_made << SLOT_BITS | slot;
    *line = (struct ucx_line){.channel = channel, .id = id, .inquest.ring = hold_inquest};
    table.lines[slot] = line;
    channel->ucx_line = line;
    ucx_has_had_lines = true;
    post_memo(line, (struct header){.lane = MEMO_INTRODUCTION, .slot = id}, ucx_worker.address,
              ucx_worker.address_length);
    return line;
}

/* What the other side has sent counts even if it cannot be reached any more. */
static void hear_introduction(struct ucx_line *line, uint32_t other_id, const void *address)
{
    line->other_id = other_id;
    line->may_deliver = true;
    line->may_send = true;
    const char *failure = ucx->connect(address, line->channel->is_on_this_host, &line->endpoint);
    if (failure) {
        line->endpoint = NULL;
        ucx_line_fail(line, failure);
    }
    ucx_line_make_busy(line);
}

void ucx_line_hear_memo(struct peer *peer, const struct header *header, const void *body)
{
    struct tcp_channel *channel = channel_find(peer->process);
    if (!channel || !channel->uses_ucx)
        return;
    struct ucx_line *line = ucx_line_of(channel);
    if (header->lane == MEMO_TALLY)
        line->other_tally = (struct ucx_tally){header->send_token, header->receive_token};
    else if (!line->endpoint)
        hear_introduction(line, header->slot, body);
}

static bool has_tally(const struct ucx_line *line, uint32_t sent, uint32_t received)
{
    return line->label.sequence == sent && line->next_sequence == received;
}

/* It has no body, and so cannot get between the pieces of a packet that the other side is receiving. */
bool ucx_line_tell_tally(struct ucx_line *line)
{
    struct ucx_tally *tally = &line->own_tally;
    if (!line->has_memo && !has_tally(line, tally->sent, tally->received)) {
        *tally = (struct ucx_tally){line->label.sequence, line->next_sequence};
        struct header header = {
            .lane = MEMO_TALLY, .send_token = tally->sent, .receive_token = tally->received};
        post_memo(line, header, NULL, 0);
        send_memo(line);
    }
    return !line->has_memo;
}

bool ucx_line_is_level(const struct ucx_line *line)
{
    return has_tally(line, line->other_tally.received, line->other_tally.sent);
}

bool ucx_line_is_drained(const struct ucx_line *line)
{
    return !line || !line->may_deliver || (int32_t)(line->next_sequence - line->other_tally.sent) >= 0;
}

bool ucx_line_is_sending(const struct ucx_line *line)
{
    return line && line->is_sending;
}

/* UCX may read the label and the packed data of an abandoned send, so those stay as long as the line. */
void ucx_line_stop_sending(struct ucx_line *line)
{
    if (!line)
        return;
    line->may_send = false;
    line->has_memo = false;
    alarm_cancel(&line->inquest);
    ucx->abandon(&line->flushing);
    ucx_line_abandon_send(line);
}

void ucx_line_cut(struct ucx_line *line)
{
    if (!line)
        return;
    ucx_line_stop_sending(line);
    line->may_deliver = false;
    line->is_cut = true;
    ucx_line_drop_parcels(line);
    if (line->endpoint)
        ucx->disconnect(line->endpoint, line->channel->is_on_this_host);
    line->endpoint = NULL;
}

void ucx_line_destroy(struct ucx_line *line)
{
    if (!line)
        return;
    ucx_line_cut(line);
    if (line->is_busy)
        list_remove(&ucx_busy_lines, &line->busy);
    table.lines[line->id % SLOT_LIMIT] = NULL;
    line->channel->ucx_line = NULL;
    free(line->packed);
    free(line->fetched);
    free(line);
}
