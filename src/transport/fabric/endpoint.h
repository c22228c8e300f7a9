/* What this process has of one other on the fabric. It belongs to their connection. */
#pragma once

#include "net/connection.h"
#include "transport/fabric/fabric.h"
#include "transport/fabric/label.h"

/* A message that has come before its turn. */
struct early_message {
    struct early_message *next;
    struct label label;
    enum label_length label_length;
    int64_t length;
    _Alignas(8) char data[];
};

/* Counts of messages start just below the point where a label's sequence wraps, so that every test gets
 * there. */
#define FIRST_COUNT (UINT64_C(0xffffffff) - 20)

/* A segment may go as eight messages, so this keeps two in flight. */
enum { FABRIC_SEND_DEPTH = 16 };

/* A message in flight. The provider may read all of it until the operation is done. */
struct fabric_send {
    struct label label;
    struct fabric_operation operation;
    char *packed; /* a copy of the body, from malloc, or NULL */
    bool ends_packet;
};

/* The counts are those of the endpoint just after the event. */
struct finalization {
    uint64_t sent_done;     /* the latest DONE; it stands while nothing follows it */
    uint64_t sent_notice;   /* the latest DONE, or its withdrawal */
    uint64_t sent_packet;   /* the latest packet before that */
    uint64_t received_done; /* the other side's latest */
    uint64_t acknowledged;  /* what the other side had received by then */
    int64_t leave_at;       /* zero until the wait for `flush` is limited */
    struct fabric_operation flush;
};

struct fabric_endpoint {
    struct connection *connection;
    uint32_t id;
    uint32_t other_id;
    struct fabric_handle *handle;

    bool is_attached; /* it is the way for packets */
    bool may_send;    /* it is also sound */
    bool may_deliver; /* what arrives goes to the engine */
    bool is_cut;      /* what arrives is dropped */

    /* See greeting.c. */
    bool has_greeted;
    bool has_answered;
    bool is_proven;
    bool is_switching; /* it takes over once no packet is half written to the stream */

    uint64_t sent;
    struct fabric_send sends[FABRIC_SEND_DEPTH]; /* a ring */
    unsigned oldest_send;
    int send_count;
    struct header last_sent;

    uint64_t received;
    struct header last_received;
    struct early_message *early_messages; /* in order */

    struct list accesses;   /* see remote_access.c */
    int unstarted_accesses; /* of those, how many still have something to start */

    struct link busy; /* among the endpoints that need polling */
    bool is_busy;

    struct finalization finalization;
    struct timer failure_check;
    int seconds_waited;
    char failure[96]; /* empty while there is none */
};

/* NULL until a library has started. */
extern INTERNAL const struct fabric_provider *provider;

/* A hash of the network's name, and then the provider's address. */
extern INTERNAL struct writer own_fabric_address;

/* NULL if the engine has none. */
static inline struct peer *fabric_peer_of(const struct fabric_endpoint *endpoint)
{
    struct process process = endpoint->connection->process;
    return process.job->peers[process.rank];
}

/* Functions without a comment here are as in struct fabric, or struct transport. */

/* fabric.c */

void fabric_catch_up(void);

/* endpoint.c */

extern INTERNAL struct list fabric_busy_endpoints;

/* Finds or makes it. */
struct fabric_endpoint *fabric_endpoint_of(struct connection *connection);

/* NULL if the id is stale. */
struct fabric_endpoint *fabric_endpoint_find(uint32_t id);

/* The first endpoint from *slot on, which it moves past that one. NULL at the end. */
struct fabric_endpoint *fabric_endpoint_next(uint32_t *slot);

void fabric_endpoint_set_attached(struct fabric_endpoint *endpoint, bool is_attached);

/* Has each poll attend to the endpoint, until nothing of it is pending. */
void fabric_endpoint_make_busy(struct fabric_endpoint *endpoint);

/* True if anything happened. */
bool fabric_serve_busy_endpoints(void);

/* Nothing more is sent. A later poll decides whether the peer is lost, has exited in order, or is left to
 * TCP.
 */
void fabric_endpoint_fail(struct fabric_endpoint *endpoint, const char *reason);

/* Call it when more comes to depend on the endpoint, which may have failed before. */
void fabric_endpoint_judge_again(struct fabric_endpoint *endpoint);

void fabric_endpoint_stop_sending(struct fabric_endpoint *endpoint);
void fabric_endpoint_cut(struct fabric_endpoint *endpoint);
void fabric_endpoint_destroy(struct fabric_endpoint *endpoint);

/* greeting.c */

/* Those that have arrived in the current poll. */
extern INTERNAL struct list fabric_greetings;

bool fabric_connect(struct connection *connection, struct reader address, struct token secret);
void fabric_stream_opened(struct connection *connection);
void fabric_control_arrived(struct fabric_endpoint *endpoint, int type, const void *body, int64_t length);
void fabric_keep_greeting(uint32_t endpoint, const void *data, size_t length);

/* Both are true if anything happened. */
bool fabric_serve_greetings(void);
bool fabric_advance_switch(struct fabric_endpoint *endpoint);

/* finalize.c */

static inline bool fabric_has_sent_done(const struct fabric_endpoint *endpoint)
{
    return endpoint->finalization.sent_done == endpoint->sent;
}

static inline bool fabric_has_received_done(const struct fabric_endpoint *endpoint)
{
    return endpoint->finalization.received_done == endpoint->received;
}

void fabric_take_done(struct fabric_endpoint *endpoint, uint64_t received);
bool fabric_is_drained(const struct fabric_endpoint *endpoint);
bool fabric_flush_for_exit(void);
void fabric_resume(void);

/* send.c */

enum send_result fabric_send(struct peer *peer);
bool fabric_send_at_once(struct peer *peer, const struct header *header, const void *body, int64_t length);

/* For a message that is no packet. It needs no room, and does nothing once the endpoint has failed. */
void fabric_send_copy(struct fabric_endpoint *endpoint, const struct label *label,
                      enum label_length label_length, const void *data, size_t length);

/* Reports the packets that have been sent. True if there were any. */
bool fabric_complete_sends(struct fabric_endpoint *endpoint);

/* Stops waiting for the packets in flight. With `counts_as_sent`, the engine is told that they have been. */
void fabric_abandon_sends(struct fabric_endpoint *endpoint, bool counts_as_sent);

/* receive.c */

/* As `arrived` in struct fabric_user. */
void fabric_take_message(const void *label, size_t label_length, const void *data, size_t length);

/* Delivers the early messages that are due. True if there were any. */
bool fabric_deliver_early_messages(struct fabric_endpoint *endpoint);
void fabric_drop_early_messages(struct fabric_endpoint *endpoint);

/* remote_access.c */

/* Call it when a library has started. */
const struct remote_access *fabric_accesses_open(void);

/* Reports the operations that have ended. True if anything happened. */
bool fabric_complete_accesses(struct fabric_endpoint *endpoint);
void fabric_fail_accesses(struct fabric_endpoint *endpoint);
