/* What this process has of one other over UCX.
 *
 * An endpoint belongs to a connection, which alone says how the other process ended. Nothing orders UCX's
 * messages with the connection's end, so three control messages travel on the connection:
 *
 *     address       comes first, with the worker's address and the endpoint's id.
 *     switch        ends a path test: the sender's later packets go over UCX.
 *     counts        says how many messages a finalizing rank has sent and received. A rank of its job then
 *                   knows when it has had them all, and whether its own have arrived.
 */
#pragma once

#include "net/connection.h"
#include "transport/transport.h"
#include "transport/ucx/module.h"

/* The header of an active message. */
struct ucx_label {
    uint32_t endpoint; /* the receiver's id for it */
    uint32_t sequence; /* the low bits of the count of those before it; UCX promises no order */
    struct header header;
};

/* Stands for the label of a short packet whose header differs from the one before it in the tag at most. The
 * message then fits one cache line with UCX's own headers. */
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
    bool was_received[PATH_TEST_STEPS];
};

/* A message that has come before its turn. */
struct early_message {
    struct early_message *next;
    struct ucx_label label;
    bool is_brief; /* only the header's tag is known */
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

enum { UCX_SEND_DEPTH = 8 };

/* A packet in flight. UCX may read all of it until the operation is done. */
struct ucx_send {
    struct ucx_label label;
    struct ucx_operation operation;
    char *packed; /* a copy of the body, from malloc, or NULL */
};

struct fabric_endpoint {
    struct connection *connection;
    uint32_t id;

    /* From the other side's first control message. */
    uint32_t other_id;
    struct ucx_handle *handle;

    bool is_switching; /* it takes over once no packet is half written to the connection */
    bool is_attached;  /* it is the peer's transport */
    bool may_send;     /* it is also sound */
    bool may_deliver;  /* what arrives goes to the engine */
    bool is_cut;       /* what arrives is dropped */

    struct ucx_path_test path_test;
    struct ucx_counts count;

    struct ucx_send sends[UCX_SEND_DEPTH]; /* a ring */
    unsigned oldest_send;
    int send_count;
    struct header last_sent;
    struct list accesses; /* see remote_access.c */
    bool needs_flush;
    struct ucx_operation flushing;

    struct header last_received;
    struct early_message *early_messages; /* in order */

    struct link busy; /* among the endpoints that need polling */
    bool is_busy;

    struct ucx_counts own_counts; /* as last sent */
    struct ucx_counts other_counts;

    struct timer failure_check;
    int seconds_waited;
    char failure[96];
};

extern INTERNAL const struct ucx_module *ucx;
extern INTERNAL struct ucx_worker ucx_worker;

/* NULL if the engine has none. */
static inline struct peer *ucx_peer_of(const struct fabric_endpoint *endpoint)
{
    struct process process = endpoint->connection->process;
    return process.job->peers[process.rank];
}

/* endpoint.c */

extern INTERNAL bool ucx_has_had_endpoints;
extern INTERNAL struct list ucx_busy_endpoints;

/* As in struct fabric. */
struct fabric_endpoint *ucx_endpoint_create(struct connection *connection);
void ucx_endpoint_control_arrived(struct fabric_endpoint *endpoint, int type, const void *body,
                                  int64_t length);
bool ucx_endpoint_is_drained(const struct fabric_endpoint *endpoint);
void ucx_endpoint_stop_sending(struct fabric_endpoint *endpoint);
void ucx_endpoint_cut(struct fabric_endpoint *endpoint);
void ucx_endpoint_destroy(struct fabric_endpoint *endpoint);

/* NULL if the id is stale. */
struct fabric_endpoint *ucx_endpoint_find(uint32_t id);

/* Has each poll attend to the endpoint, until nothing of it is pending. */
void ucx_endpoint_make_busy(struct fabric_endpoint *endpoint);

/* True if anything happened. */
bool ucx_endpoints_serve_busy(void);

/* Nothing more is sent. A later poll fails the peer, unless that turns out to have exited in order. */
void ucx_endpoint_fail(struct fabric_endpoint *endpoint, const char *reason);

/* As the fabric's flush_for_exit. */
bool ucx_endpoints_flush(void);

/* send.c */

enum send_result ucx_send(struct peer *peer);
bool ucx_send_at_once(struct peer *peer, const struct header *header, const void *body, int64_t length);

/* Reports the packets that have been sent. True if there were any. */
bool ucx_complete_sends(struct fabric_endpoint *endpoint);

/* Stops waiting for the packets in flight. With `counts_as_sent`, the engine is told that they have been. */
void ucx_abandon_sends(struct fabric_endpoint *endpoint, bool counts_as_sent);

/* receive.c */

ucx_arrival ucx_take_message;

/* Delivers the early messages that are due. True if there were any. */
bool ucx_deliver_early_messages(struct fabric_endpoint *endpoint);
void ucx_drop_early_messages(struct fabric_endpoint *endpoint);

/* remote_access.c */

extern INTERNAL const struct remote_access ucx_remote_access;

/* How many ranges of memory peers may access now. */
extern INTERNAL int ucx_registration_count;

/* Reports the operations that have ended. True if there were any. */
bool ucx_complete_accesses(struct fabric_endpoint *endpoint);
void ucx_fail_accesses(struct fabric_endpoint *endpoint);

/* path_test.c */

void ucx_path_test_receive(const struct path_test_label *label);

/* Sends what is due. True if the path test has succeeded, and the switch is still to be made. */
bool ucx_path_test_advance(struct fabric_endpoint *endpoint);
