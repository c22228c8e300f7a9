/* What this process has of one other over UCX.
 *
 * A line belongs to a TCP channel, which alone says how the other process ended. Nothing orders UCX's
 * messages with the channel's end, so memos travel on the channel:
 *
 *     introduction  comes first, with the worker's address and the line's id.
 *     switch        ends a trial: the sender's later packets go over UCX.
 *     tally         counts a finalizing rank's messages, for a rank of its job. That one then knows when it
 *                   has had them all, and whether its own have arrived.
 */
#pragma once

#include "net/connection.h"
#include "transport/ucx/module.h"

/* Comes with every message. A packet is one message, or several if it has to be packed. */
struct ucx_label {
    uint32_t line;     /* the receiver's id for it */
    uint32_t sequence; /* the low bits of the count of those before it; UCX promises no order */
    struct header header;
    int64_t packet_length;
};

/* Stands for the label of a short packet whose header differs from the one before it in the tag at most. The
 * message then fits one cache line with UCX's own headers. */
struct __attribute__((packed)) brief_label {
    uint32_t line;
    uint32_t sequence;
    int32_t tag;
};

enum trial_step { TRIAL_PROBE, TRIAL_ANSWER, TRIAL_STEPS };

/* The three kinds of label differ in length. */
struct trial_label {
    uint32_t line;
    uint32_t step;
};

struct ucx_trial {
    bool was_sent[TRIAL_STEPS];
    bool was_heard[TRIAL_STEPS];
};

/* The `packet_length` of a label that came in brief. */
enum { LENGTH_OF_BRIEF = -1 };

/* Longer messages may wait to be fetched. Those never go where the engine could redirect them meanwhile. */
enum { UCX_EAGER_LIMIT = 32 * KIB };

/* A message that cannot be delivered yet. */
struct ucx_parcel {
    struct ucx_parcel *next;
    struct ucx_label label;
    void *remote; /* until it is fetched */
    int64_t length;
    _Alignas(8) char data[];
};

/* Counts of messages start just below the point where a label's sequence wraps, so that every test gets
 * there. */
#define FIRST_COUNT (UINT64_C(0xffffffff) - 20)

struct ucx_tally {
    uint64_t sent;
    uint64_t received;
};

struct ucx_line {
    struct tcp_channel *channel;
    uint32_t id;

    /* From the other side's introduction. */
    uint32_t other_id;
    struct ucx_endpoint *endpoint;
    bool may_send;    /* the endpoint is sound, and the channel open */
    bool may_deliver; /* what arrives goes to the engine */
    bool is_cut;      /* what arrives is dropped */

    struct ucx_trial trial;
    struct ucx_tally count;

    bool needs_flush;
    bool is_sending;
    struct ucx_label label; /* of the message under way, or else the latest */
    struct ucx_operation sending;
    int64_t bytes_sending;
    char *packed;
    struct ucx_operation flushing;

    struct header last_header;
    int64_t packet_left;
    struct ucx_parcel *parcels; /* in order */
    struct ucx_operation fetching;
    bool is_fetching; /* the first parcel */
    char *fetched;    /* where to, unless that is the packet's target */

    struct link busy; /* among the lines that need polling */
    bool is_busy;

    struct transmission memo;
    bool has_memo; /* that has not left yet */
    struct ucx_tally own_tally;
    struct ucx_tally other_tally;

    struct alarm inquest;
    int adjournments;
    char failure[96];
};

extern INTERNAL const struct ucx_module *ucx;
extern INTERNAL struct ucx_worker ucx_worker;

static inline bool ucx_line_is_on_trial(const struct ucx_line *line)
{
    return line->channel->state == CHANNEL_OPEN && line->channel->carrier == CARRIER_STREAM_UNTIL_UCX_WORKS;
}

/* endpoint.c */

/* NULL if the id is stale. */
struct ucx_line *ucx_line_find(uint32_t id);

/* Finds or makes it. A new line's introduction leaves with the next poll. */
struct ucx_line *ucx_line_of(struct tcp_channel *channel);

/* The first line from *slot on, which it moves past that one. NULL at the end. */
struct ucx_line *ucx_line_next(uint32_t *slot);

/* Has each poll attend to the line, until it has no parcel and no memo. */
void ucx_line_make_busy(struct ucx_line *line);

/* Nothing more is sent. A later poll fails the peer, unless that turns out to have exited in order. */
void ucx_line_fail(struct ucx_line *line, const char *reason);

/* Sends the memo that waits, if any, unless a packet is half written to the connection. True if none is left.
 */
bool ucx_line_send_memo(struct ucx_line *line);

/* The transport's `hear`. */
void ucx_line_hear_memo(struct peer *peer, const struct header *header, const void *body);

/* Sends the tally, if it has changed. True once it has left. */
bool ucx_line_tell_tally(struct ucx_line *line);

/* Whether the other side's tally says that nothing is on its way, in either direction. */
bool ucx_line_is_level(const struct ucx_line *line);

extern INTERNAL bool ucx_has_had_lines;
extern INTERNAL struct list ucx_busy_lines;

/* True if anything happened. */
bool ucx_lines_serve_busy(void);

/* ucx.c */

void ucx_line_abandon_send(struct ucx_line *line);

/* path_test.c */

void ucx_trial_hear(const struct trial_label *label);

/* Sends what is due. True if the trial has succeeded, and the switch is still to be made. */
bool ucx_trial_advance(struct ucx_line *line);

/* arrivals.c */

ucx_arrival ucx_line_take_message;

/* Delivers the parcels that are due. True if anything happened. */
bool ucx_line_deliver(struct ucx_line *line);
void ucx_line_drop_parcels(struct ucx_line *line);
