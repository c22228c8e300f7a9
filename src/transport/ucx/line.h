/* What this process has of one other over UCX. */
#pragma once

#include "transport/tcp/channel.h"
#include "transport/ucx/module.h"

/* Comes with every message. A packet is one message, or several if it has to be packed. */
struct ucx_label {
    uint32_t line;     /* the receiver's id for it */
    uint32_t sequence; /* UCX promises no order */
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

struct ucx_line {
    struct tcp_channel *channel;
    uint32_t id;
    struct link busy; /* among the lines that need polling */
    bool is_busy;

    /* From the other side's introduction. */
    void *endpoint;
    uint32_t other_id;

    struct transmission introduction; /* has no body once it has left */
    struct ucx_label label;
    struct ucx_operation sending;
    int64_t bytes_sending; /* -1 between messages */
    char *packed;
    struct ucx_operation flushing;
    uint32_t flushed_sequence; /* what the latest flush of this line alone covers */

    uint32_t next_sequence;
    struct header last_header;
    int64_t packet_left;
    struct ucx_parcel *parcels; /* in order */
    struct ucx_operation fetching;
    bool is_fetching; /* the first parcel */
    char *fetched;    /* where to, unless that is the packet's target */
};

extern INTERNAL const struct ucx_module *ucx;

/* NULL if the id is stale. */
struct ucx_line *line_find(uint32_t id);

void line_make_busy(struct ucx_line *line);

/* Fails the peer, from a later poll. */
void line_fail(struct ucx_line *line, const char *reason);

/* arrivals.c */
ucx_arrival line_take_message;

/* Delivers the parcels that are due. True if anything happened. */
bool line_deliver(struct ucx_line *line);
void line_drop_parcels(struct ucx_line *line);
