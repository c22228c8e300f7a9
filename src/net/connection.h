/* All that this transport knows of one other process: at most one connection, and how it began and ends.
 *
 * The end of a stream is a failure unless the last thing on it was a note that excuses it:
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

enum channel_state {
    CHANNEL_IDLE,
    CHANNEL_DIALLING,
    CHANNEL_OPEN,
    CHANNEL_FINISHED, /* a rank of this job that finalized and exited: as in shared memory, sends vanish */
    CHANNEL_BROKEN,
};

/* What carries the packets that this process sends. */
enum channel_carrier {
    CARRIER_STREAM,
    CARRIER_STREAM_UNTIL_UCX_WORKS, /* see ucx/trial.c */
    CARRIER_UCX,                    /* the connection only watches over the other side */
    CARRIER_NONE,                   /* the two allow no transport in common */
};

struct tcp_channel {
    struct process process; /* holds a reference to the job */
    struct link namesakes;  /* in the table of channels */
    enum channel_state state;
    char host[HOST_LIMIT];
    struct dial *dial;

    /* While it is open. */
    struct frames frames;
    struct link open;
    bool said_leave;
    bool is_closing; /* both sides have said LEAVE */
    bool is_on_this_host;

    enum channel_carrier carrier;
    struct ucx_line *ucx_line;

    /* For polling.c. */
    struct link polled;
    bool is_polled;
    int idle_polls;

    struct alarm verdict; /* fails the peer with `failure` */
    char *failure;
};

extern INTERNAL struct list open_channels;

struct tcp_channel *channel_find(struct process process);

/* Finds or makes it. NULL if memory ran out. */
struct tcp_channel *channel_of(struct process process);

/* Takes over the connection of a finished handshake, or ends it if the two sides' settings conflict. */
void channel_open(struct tcp_channel *channel, struct call *call);

/* Dials, if the channel is idle. */
void channel_connect(struct tcp_channel *channel);

/* For an open channel, between two packets. */
void channel_switch_to_ucx(struct tcp_channel *channel);

/* As the transport's `send` and `forget`. */
bool channel_send(struct tcp_channel *channel, struct transmission *transmission);
void channel_forget(struct tcp_channel *channel);

/* Reads an open channel, and sends the notes that it owes. It may close and free the channel. */
enum arrival channel_serve(struct tcp_channel *channel);

/* Serves an open channel until nothing more has arrived. False if that closed it, and may have freed it. */
bool channel_catch_up(struct tcp_channel *channel);

/* A later poll fails the peer. The text completes a sentence that starts with the peer's name. */
void channel_fail(struct tcp_channel *channel, const char *format, ...) PRINTF_LIKE(2);

/* The other process has died. Takes in what has arrived, and refuses its calls from now on. */
void channel_sever(struct tcp_channel *channel);
