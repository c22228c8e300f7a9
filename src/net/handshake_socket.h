/* A connection during its handshake, at either end. */
#pragma once

#include <sys/un.h>

#include "net/handshake.h"
#include "net/socket_stream.h"

struct handshake_socket {
    struct watch watch; /* its descriptor is -1 once it is closed or has become a stream */
    struct handshake handshake;
    bool is_local;
    struct pipes pipes; /* of a local socket; their memory comes with the proof */
    int cause;          /* the errno of its first failure */
};

/* False with errno set. */
bool token_draw(struct token *token);

/* The abstract socket of the process that has this secret. Returns the length to pass with it. */
socklen_t local_endpoint_make(struct sockaddr_un *endpoint, struct token secret);

/* These fail with `cause` set; it must then be closed. The first takes over the descriptor. */
bool handshake_socket_start(struct handshake_socket *attempt, struct watch watch, uint32_t events,
                            struct token secret, bool is_local);
bool handshake_socket_send(struct handshake_socket *attempt, enum greeting_step step);

/* Reads no further than the end of the next greeting. */
enum greeting_result handshake_socket_receive(struct handshake_socket *attempt);

/* For a finished handshake: as common_settings_conflict, if encryption is due and cannot be had. */
bool handshake_socket_lacks_encryption(const struct handshake_socket *attempt,
                                       char text[CONFLICT_TEXT_LIMIT]);

/* Hands the socket of a finished handshake over to a stream, also if that fails. False with errno set. */
bool handshake_socket_become_stream(struct handshake_socket *attempt, struct stream *stream,
                                    void (*ready)(struct watch *watch, uint32_t events));

void handshake_socket_close(struct handshake_socket *attempt);
