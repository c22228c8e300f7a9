/* The one connection to another process: how it begins, what carries its packets, and how it ends.
 *
 * It is a stream, or a fabric alone (fabric_route.h). The end of a stream is a failure unless the last thing
 * on it was one of these close messages:
 *
 *     DONE   the sender has finalized.
 *     LEAVE  the sender has forgotten this process, and sends no packet until it has an answer. The answer
 *            is LEAVE if this process has forgotten it too, and both close; else it is STAY.
 *
 * So a connection outlives the engine's peer until neither side needs it, and no packet is lost to a close.
 */
#pragma once

#include "net/framing.h"
#include "net/handshake_socket.h"
#include "node/timer.h"

enum connection_state {
    CONNECTION_IDLE,
    CONNECTION_CONNECTING,
    CONNECTION_OPEN,
    CONNECTION_FINISHED, /* a rank of this job that finalized and exited: as in shared memory, sends vanish */
    CONNECTION_BROKEN,
};

/* What carries the packets that this process sends. */
enum connection_carrier {
    CARRIER_STREAM,
    CARRIER_STREAM_UNTIL_FABRIC_WORKS, /* the fabric tests the path */
    CARRIER_FABRIC,                    /* a stream, if there is one, only tells how the other side ends */
    CARRIER_NONE,                      /* the two allow no transport in common */
};

struct connection {
    struct process process;  /* holds a reference to the job */
    struct link bucket_link; /* in the table of connections */
    enum connection_state state;
    char host[HOST_LIMIT];
    struct connector *connector;

    /* For fabric_route.c. */
    bool awaits_fabric;
    bool may_try_tcp;
    int silent_checks;
    struct timer fabric_timer;

    /* While it is open. */
    bool has_stream;
    struct frames frames;
    struct link open;
    bool has_sent_leave;
    bool is_closing; /* both sides have sent LEAVE */
    bool is_on_this_host;

    enum connection_carrier carrier;
    struct fabric_endpoint *endpoint; /* NULL if no fabric is tried */

    /* For the TCP transport. */
    struct link polled;
    bool is_polled;
    bool is_counted;
    int idle_polls;

    bool is_needed;          /* its loss is reported even if the engine has no peer for it */
    bool is_lost;            /* that has happened */
    struct timer loss_timer; /* reports the loss, with `failure` */
    char *failure;
};

/* Those that have a stream. */
extern INTERNAL struct list open_connections;

struct connection *connection_find(struct process process);

/* Finds or makes it. NULL if memory ran out. */
struct connection *connection_of(struct process process);

/* Takes over the connection of a finished handshake, or ends it if the two sides' settings conflict. */
void connection_open(struct connection *connection, struct handshake_socket *attempt);

/* For a rank of this job that has no stream, and will get none. */
void connection_open_on_fabric(struct connection *connection);

/* Ends it before it is open. A rank of this job that has only been called reports that too, since it may be
 * waiting for a message. The text is as for connection_fail. */
void connection_refuse(struct connection *connection, const char *conflict);

/* Both sides work this out from the same two offers. */
bool connection_may_use_fabric(const struct connection *connection, enum fabric_offer own,
                               enum fabric_offer other);

/* The other process has exited or left in order. It may free the connection to another job. */
void connection_close_in_order(struct connection *connection);

/* Starts to connect, if the connection is idle. */
void connection_connect(struct connection *connection);

/* For an open connection: no further packet may be begun on its stream. */
void connection_switch_to_fabric(struct connection *connection);

/* The engine is about to free its peer. */
void connection_forget(struct connection *connection);

/* Reads an open connection, and sends its queued close messages. It may close and free the connection. */
enum arrival connection_serve(struct connection *connection);

/* Serves an open connection until nothing more has arrived. False if that closed it, and may have freed it.
 */
bool connection_catch_up(struct connection *connection);

/* A later poll fails the peer. The text completes a sentence that starts with the peer's name. While
 * the fabric may yet answer, the text is only kept. */
void connection_fail(struct connection *connection, const char *format, ...) PRINTF_LIKE(2);

/* Explains why a connection that `is_lost` is, and returns the error. */
int connection_explain_loss(const struct connection *connection, int error);

/* The other process has died. Takes in what has arrived, and refuses its connections from now on. */
void connection_drop_dead(struct connection *connection);
