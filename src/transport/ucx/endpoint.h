/* What this process has of one other over UCX.
 *
 * An endpoint belongs to a TCP connection, which alone says how the other process ended. Nothing orders UCX's
 * messages with the connection's end, so control messages travel on the connection:
 *
 *     introduction  comes first, with the worker's address and the endpoint's id.
 *     switch        ends a path test: the sender's later packets go over UCX.
 *     pair of counts         counts a finalizing rank's messages, for a rank of its job. That one then knows
 * when it has had them all, and whether its own have arrived.
 */
#pragma once

#include "net/connection.h"
#include "transport/ucx/module.h"

/* Comes with every message. A packet is one message, or several if it has to be packed. */
struct ucx_label {
    uint32_t endpoint; /* the receiver's id for it */
    uint32_t sequence; /* the low bits of the count of those before it; UCX promises no order */
    struct header header;
    int64_t packet_length;
};

/* Stands for the label of a short packet whose header differs from the one before it in the tag at most. The
 * message then fits one cache endpoint with UCX's own headers. */
struct __attribute__((packed)) brief_label {
    uint32_t endpoint;
    uint32_t sequence;
    int32_t tag;
};

enum path_test_step { PATH_TEST_PROBE, PATH_TEST_ANSWER, PATH_TEST_STEPS };

/* The three kinds of label differ in length. */
struct path_test_label {
    uint32_t endpoint;
    uint32_t step;
};

struct ucx_path_test {
    bool was_sent[PATH_TEST_STEPS];
    bool was_heard[PATH_TEST_STEPS];
};

/* The `packet_length` of a label that came in brief. */
enum { LENGTH_OF_BRIEF = -1 };

/* Longer messages may wait to be fetched. Those never go where the engine could redirect them meanwhile. */
enum { UCX_EAGER_LIMIT = 32 * KIB };

/* A message that cannot be delivered yet. */
struct ucx_held_message {
    struct ucx_held_message *next;
    struct ucx_label label;
    void *remote; /* until it is fetched */
    int64_t length;
    _Alignas(8) char data[];
};

/* Counts of messages start just below the point where a label's sequence wraps, so that every test gets
 * there. */
#define FIRST_COUNT (UINT64_C(0xffffffff) - 20)

struct ucx_counts {
    uint64_t sent;
    uint64_t received;
};

struct ucx_endpoint {
    struct connection *connection;
    uint32_t id;

    /* From the other side's introduction. */
    uint32_t other_id;
    struct ucx_handle *handle;
    bool may_send;    /* the endpoint is sound, and the connection open */
    bool may_deliver; /* what arrives goes to the engine */
    bool is_cut;      /* what arrives is dropped */

    struct ucx_path_test path_test;
    struct ucx_counts count;

    bool needs_flush;
    bool is_sending;
    struct ucx_label label; /* of the message under way, or else the latest */
    struct ucx_operation sending;
    int64_t bytes_sending;
    char *packed;
    struct ucx_operation flushing;

    struct header last_header;
    int64_t packet_left;
    struct ucx_held_message *held_messages; /* in order */
    struct ucx_operation fetching;
    bool is_fetching; /* the first held message */
    char *fetched;    /* where to, unless that is the packet's target */

    struct link busy; /* among the endpoints that need polling */
    bool is_busy;

    struct transmission control_message;
    bool has_control_message; /* that has not left yet */
    struct ucx_counts own_counts;
    struct ucx_counts other_counts;

    struct timer failure_check;
    int adjournments;
    char failure[96];
};

extern INTERNAL const struct ucx_module *ucx;
extern INTERNAL struct ucx_worker ucx_worker;

static inline bool ucx_endpoint_is_on_path_test(const struct ucx_endpoint *endpoint)
{
    return endpoint->connection->state == CONNECTION_OPEN &&
           endpoint->connection->carrier == CARRIER_STREAM_UNTIL_UCX_WORKS;
}

/* endpoint.c */

/* NULL if the id is stale. */
struct ucx_endpoint *ucx_endpoint_find(uint32_t id);

/* Finds or makes it. A new endpoint's introduction leaves with the next poll. */
struct ucx_endpoint *ucx_endpoint_of(struct connection *connection);

/* The first endpoint from *slot on, which it moves past that one. NULL at the end. */
struct ucx_endpoint *ucx_endpoint_next(uint32_t *slot);

/* Has each poll attend to the endpoint, until it has no held message and no control message. */
void ucx_endpoint_make_busy(struct ucx_endpoint *endpoint);

/* Nothing more is sent. A later poll fails the peer, unless that turns out to have exited in order. */
void ucx_endpoint_fail(struct ucx_endpoint *endpoint, const char *reason);

/* Sends the control message that waits, if any, unless a packet is half written to the connection. True if
 * none is left.
 */
bool ucx_endpoint_send_control_message(struct ucx_endpoint *endpoint);

/* The transport's `hear`. */
void ucx_endpoint_hear_control_message(struct peer *peer, const struct header *header, const void *body);

/* Sends the pair of counts, if it has changed. True once it has left. */
bool ucx_endpoint_tell_counts(struct ucx_endpoint *endpoint);

/* Whether the other side's pair of counts says that nothing is on its way, in either direction. */
bool ucx_endpoint_is_level(const struct ucx_endpoint *endpoint);

extern INTERNAL bool ucx_has_had_endpoints;
extern INTERNAL struct list ucx_busy_endpoints;

/* True if anything happened. */
bool ucx_endpoints_serve_busy(void);

/* ucx.c */

void ucx_endpoint_abandon_send(struct ucx_endpoint *endpoint);

/* path_test.c */

void ucx_path_test_hear(const struct path_test_label *label);

/* Sends what is due. True if the path test has succeeded, and the switch is still to be made. */
bool ucx_path_test_advance(struct ucx_endpoint *endpoint);

/* arrivals.c */

ucx_arrival ucx_endpoint_take_message;

/* Delivers the held messages that are due. True if anything happened. */
bool ucx_endpoint_deliver(struct ucx_endpoint *endpoint);
void ucx_endpoint_drop_held_messages(struct ucx_endpoint *endpoint);
