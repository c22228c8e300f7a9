/* A connection during its handshake, at either end. */
#pragma once

#include <sys/un.h>

#include "net/handshake.h"
#include "net/socket_stream.h"

struct call {
    struct watch watch; /* its descriptor is -1 after the call has ended or become a stream */
    struct handshake handshake;
    bool is_local;
    struct pipes pipes; /* of a local call; their memory comes with the proof */
    int cause;          /* the errno of its first failure */
};

/* False with errno set. */
bool token_draw(struct token *token);

/* The abstract socket of the process that has this secret. Returns the length to pass with it. */
socklen_t local_endpoint_make(struct sockaddr_un *endpoint, struct token secret);

/* These fail with `cause` set; the call must then be ended. call_start takes over the socket. */
bool call_start(struct call *call, struct watch watch, uint32_t events, struct token secret, bool is_local);
bool call_say(struct call *call, enum greeting_step step);

/* Reads no further than the end of the next greeting. */
enum hearing call_hear(struct call *call);

void call_end(struct call *call);
