/* How lines begin and end, and the memos that settle both. */
#include "transport/ucx/endpoint.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"
#include "os/large_stack.h"
#include "os/system.h"
#include "transport/tcp/polling.h"
#include "transport/ucx/ucx.h"

/* The `lane` of a memo's header. */
enum { MEMO_INTRODUCTION, MEMO_SWITCH, MEMO_TALLY };

enum { FIRST_SLOTS = 2, HIGH_COUNT_BITS = 16 };

bool ucx_has_had_lines;
struct list ucx_busy_lines;
uint64_t ucx_connections;

/* A line's slot is the low bits of its id. Ids count up and skip the slots in use, so a message for a line
 * that has ended would have to be late by 2^32 ids to reach another. They start just below the wrap, where
 * tests see it. */
static struct {
    struct ucx_line **lines;
    uint32_t slots; /* a power of two, and at least twice `used` */
    uint32_t used;
    uint32_t last_id;
} table = {.last_id = UINT32_MAX - 1};

static struct ucx_line **slot_of(uint32_t id)
{
    return &table.lines[id & (table.slots - 1)];
}

struct ucx_line *ucx_line_find(uint32_t id)
{
    struct ucx_line *line = table.lines ? *slot_of(id) : NULL;
    return line && line->id == id ? line : NULL;
}

struct ucx_line *ucx_line_next(uint32_t *slot)
{
    struct ucx_line *line = NULL;
    while (!line && *slot < table.slots)
        line = table.lines[(*slot)++];
    return line;
}

/* Ids that differ in their low bits also differ in more of them. */
static bool grow_table(void)
{
    uint32_t slots = table.slots ? 2 * table.slots : FIRST_SLOTS;
    struct ucx_line **lines = calloc(slots, sizeof(struct ucx_line *));
    if (!lines)
        return false;
    struct ucx_line *line;
    for (uint32_t slot = 0; (line = ucx_line_next(&slot));)
        lines[line->id & (slots - 1)] = line;
    free(table.lines);
    table.lines = lines;
    table.slots = slots;
    return true;
}

/* No line has the id 0, which a message without a label gets. */
static bool enter_in_table(struct ucx_line *line)
{
    if (2 * table.used >= table.slots && !grow_table())
        return false;
    do
        line->id = ++table.last_id;
    while (line->id == 0 || *slot_of(line->id));
    *slot_of(line->id) = line;
    table.used++;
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

static bool is_behind_packet(const struct ucx_line *line)
{
    return line->channel->frames.is_writing && line->memo.progress == 0;
}

bool ucx_line_send_memo(struct ucx_line *line)
{
    if (!line->has_memo || is_behind_packet(line))
        return !line->has_memo;
    line->has_memo = !channel_send(line->channel, &line->memo);
    if (line->has_memo) {
        polling_expect(line->channel);
    } else if (line->memo.header.lane == MEMO_SWITCH) {
        channel_switch_to_ucx(line->channel);
        line->may_send = line->endpoint;
        ucx_connections++;
    }
    return !line->has_memo;
}

bool ucx_lines_serve_busy(void)
{
    bool has_progressed = false;
    for (struct link *link = ucx_busy_lines.first, *next; link; link = next) {
        struct ucx_line *line = CONTAINER_OF(link, struct ucx_line, busy);
        if (ucx_line_send_memo(line) && ucx_trial_advance(line)) {
            post_memo(line, (struct header){.lane = MEMO_SWITCH}, NULL, 0);
            ucx_line_send_memo(line);
        }
        has_progressed |= ucx_line_deliver(line);
        next = link->next;
        line->is_busy = line->parcels || line->has_memo;
        if (!line->is_busy)
            list_remove(&ucx_busy_lines, link);
    }
    return has_progressed;
}

/* UCX fails in the same way whether its peer has died or has finalized and is exiting. In the second case the
 * channel has the excuse by now, and gets as long to end as a silent host would. That time is counted in
 * steps, so a job that is stopped does not use it up. */
static void hold_inquest(struct alarm *alarm)
{
    struct ucx_line *line = CONTAINER_OF(alarm, struct ucx_line, inquest);
    if (!channel_catch_up(line->channel))
        return;
    if (line->channel->frames.heard_done && line->adjournments++ < settings.link_timeout)
        alarm_set(alarm, SECOND);
    else
        channel_fail(line->channel, "is lost: %s", line->failure);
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
    struct ucx_line *line = malloc(sizeof *line);
    const struct ucx_tally none = {FIRST_COUNT, FIRST_COUNT};
    if (line)
        *line = (struct ucx_line){.channel = channel,
                                  .count = none,
                                  .own_tally = none,
                                  .other_tally = none,
                                  .inquest.ring = hold_inquest};
    if (!line || !enter_in_table(line))
        error_fatal("out of memory for a connection over UCX");
    channel->ucx_line = line;
    ucx_has_had_lines = true;
    post_memo(line, (struct header){.lane = MEMO_INTRODUCTION, .slot = line->id}, ucx_worker.address,
              ucx_worker.address_length);
    return line;
}

struct connecting {
    struct ucx_line *line;
    const void *address;
    const char *failure;
};

static int make_endpoint(void *argument)
{
    struct connecting *connecting = argument;
    struct ucx_line *line = connecting->line;
    connecting->failure = ucx->connect(connecting->address, line->channel->is_on_this_host, &line->endpoint);
    return 0;
}

/* What the other side has sent counts even if it cannot be reached any more. A trial just ends. */
static void hear_introduction(struct ucx_line *line, uint32_t other_id, const void *address)
{
    struct connecting connecting = {line, address, NULL};
    line->other_id = other_id;
    large_stack_call(make_endpoint, &connecting);
    ucx_line_make_busy(line);
    if (line->channel->carrier != CARRIER_UCX)
        return;
    line->may_deliver = true;
    line->may_send = true;
    ucx_connections++;
    if (connecting.failure)
        ucx_line_fail(line, connecting.failure);
}

/* The other side has had this one's answer, so both directions work. */
static void hear_switch(struct ucx_line *line)
{
    line->may_deliver = true;
    line->trial.was_heard[TRIAL_ANSWER] = true;
    ucx_line_make_busy(line);
}

/* A tally has no body, and so cannot get between the pieces of a packet that the other side is receiving. Its
 * header has room for 48 bits of each count. */
static struct header tally_encode(struct ucx_tally tally)
{
    return (struct header){.lane = MEMO_TALLY,
                           .slot = (uint32_t)(tally.sent >> 32 << HIGH_COUNT_BITS | tally.received >> 32),
                           .send_token = (uint32_t)tally.sent,
                           .receive_token = (uint32_t)tally.received};
}

static struct ucx_tally tally_decode(const struct header *header)
{
    uint64_t high_sent = header->slot >> HIGH_COUNT_BITS;
    uint64_t high_received = header->slot % (1 << HIGH_COUNT_BITS);
    return (struct ucx_tally){high_sent << 32 | header->send_token,
                              high_received << 32 | header->receive_token};
}

void ucx_line_hear_memo(struct peer *peer, const struct header *header, const void *body)
{
    struct tcp_channel *channel = channel_find(peer->process);
    if (!channel || channel->carrier == CARRIER_STREAM)
        return;
    struct ucx_line *line = ucx_line_of(channel);
    if (header->lane == MEMO_TALLY)
        line->other_tally = tally_decode(header);
    else if (header->lane == MEMO_SWITCH)
        hear_switch(line);
    else if (!line->endpoint)
        hear_introduction(line, header->slot, body);
}

static bool has_tally(const struct ucx_line *line, uint64_t sent, uint64_t received)
{
    return line->count.sent == sent && line->count.received == received;
}

/* A packet that is half written by now is one that the engine has given up on. */
bool ucx_line_tell_tally(struct ucx_line *line)
{
    if (!line->has_memo && !has_tally(line, line->own_tally.sent, line->own_tally.received)) {
        line->own_tally = line->count;
        post_memo(line, tally_encode(line->count), NULL, 0);
    }
    if (line->has_memo && line->memo.header.lane == MEMO_TALLY)
        ucx_line_send_memo(line);
    return !line->has_memo || is_behind_packet(line);
}

bool ucx_line_is_level(const struct ucx_line *line)
{
    return has_tally(line, line->other_tally.received, line->other_tally.sent);
}

bool ucx_line_is_drained(const struct ucx_line *line)
{
    return !line || !line->may_deliver || line->count.received >= line->other_tally.sent;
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
    *slot_of(line->id) = NULL;
    table.used--;
    line->channel->ucx_line = NULL;
    free(line->packed);
    free(line->fetched);
    free(line);
}
