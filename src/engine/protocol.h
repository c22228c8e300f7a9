/* How the engine's files work together to move a message.
 *
 *   short:   EAGER ->
 *   long:    ANNOUNCE ->   <- ACCEPT   DATA ->  DATA -> ...
 *   copied:  ANNOUNCE ->   <- ASSIST   ASSISTED ->   <- FETCHED     (or ACCEPT, if a copy failed)
 *
 * A synchronous send is announced whatever its length, and so is every send to a peer that has asked for a
 * pause.
 */
#pragma once

#include "engine/packet.h"
#include "engine/request.h"

/* The body of a PACKET_RTS. */
struct announcement {
    int64_t bytes;
    uint64_t address; /* zero unless the data is contiguous */
    uint64_t token;
};

/* Data goes in segments, so that other packets can pass between them. A PACKET_DATA's slot numbers its
 * segment. */
enum { SEGMENT_SIZE = MIB };

/* send.c: fills peer->transmission from the first request of the send queue, and acts on its having left.
 * The second says whether the request has more to send. */
void send_load(struct peer *peer, struct request *request);
bool send_has_left(struct peer *peer, struct request *request);

struct message;

/* Set in a checked job. A receive that it gives a layout is never matched without it. */
struct match_observer {
    void (*prepare)(struct request *receive);
    /* A message has come before its receive. */
    void (*keep)(const struct peer *peer, const struct header *header, const struct message *message);
    /* Before any data moves. `message` is NULL if the receive came first. */
    void (*match)(struct request *receive, const struct message *message);
    /* The sender has cancelled it. */
    void (*discard)(const struct message *message);
};

extern INTERNAL const struct match_observer *match_observer;

/* matching.c */
void receive_begin_eager(struct peer *peer, const struct header *header, int64_t length);
packet_handler receive_announcement;

/* Ends a posted receive without a message. */
void receive_withdraw(struct request *request, int error);

/* rendezvous.c: gets the data of a matched receive. */
void rendezvous_start(struct request *receive, const struct announcement *announcement);
void rendezvous_begin_data(struct peer *peer, const struct header *header, int64_t length);
packet_handler rendezvous_accepted, rendezvous_assist, rendezvous_assisted, rendezvous_fetched;

/* The request that a packet from the peer names, or NULL if it has failed or was cancelled meanwhile. */
struct request *rendezvous_find(const struct peer *peer, uint32_t token, enum request_state state);

/* cancel.c */
packet_handler cancel_requested, cancel_confirmed;

/* packet.c: sends a packet that no caller waits for. A failure fails the peer. */
void packet_reply(struct peer *peer, const struct header *header, const void *body, int64_t length);

/* Acts on any whole packet but an eager message. */
packet_handler packet_dispatch;

/* Drops the packet that is half received. */
void reception_abort(struct peer *peer);
