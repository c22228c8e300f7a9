/* How two processes learn who is at the other end of a new connection. No input or output.
 *
 * The key is the secret on the server's network address, and is never sent. Each greeting is signed with it,
 * together with the nonce of the side that receives it, so none after the first can be replayed:
 *
 *     client  HELLO      names both. A server tells nothing to one that cannot sign it.
 *     server  CHALLENGE  proves that this is the server.
 *     client  PROOF      proves the client.
 *     server  ACCEPT     only if the server's name is the lower.
 *
 * So the process with the lower name sends the last greeting, and it does that on one connection alone. This
 * decides which connection survives when both connect at once, or when one tries several routes.
 *
 * The challenge and the proof also settle whether TLS follows, so nobody in between can turn it off.
 */
#pragma once

#include "base/common_settings.h"
#include "base/encryption.h"
#include "net/address.h"

enum greeting_step {
    STEP_HELLO,
    STEP_CHALLENGE,
    STEP_PROOF,
    STEP_ACCEPT,
    /* A server may end the handshake with one of these. They are not signed, and tell nothing. */
    STEP_AGAIN,
    STEP_REFUSAL,
};

struct greeting {
    /* Every wire version starts with these two. */
    char magic[6];
    uint16_t version;

    uint8_t step;
    uint8_t fabric_offer;
    uint8_t encryption_wish;
    uint8_t lacks_tls; /* known once encryption is due, which a client may learn only from the challenge */
    uint32_t link_timeout;
    struct name sender;
    struct name receiver;
    struct token nonce;
    char host[HOST_LIMIT];
    struct common_settings settings;
    struct token signature;
};

struct handshake {
    struct token secret;
    struct greeting own;   /* a server learns `receiver` from the hello */
    struct greeting other; /* the latest valid one */
    enum greeting_step expected;
    struct greeting arriving;
    size_t arrived;
};

enum greeting_result {
    GREETING_INCOMPLETE,
    GREETING_VALID, /* the expected greeting, now in `other` */
    GREETING_AGAIN,
    GREETING_REFUSAL,
    GREETING_OTHER_VERSION,
    GREETING_FORGED,
    GREETING_GARBAGE,
    GREETING_CLOSED, /* for whoever reads the socket */
};

/* Judges `arriving` after `bytes` more were added to it. */
enum greeting_result handshake_receive(struct handshake *handshake, size_t bytes);

/* The greeting to send for a step. The next step is then the expected one. */
struct greeting handshake_greeting(struct handshake *handshake, enum greeting_step step);

/* The key for TLS. Both ends of a finished handshake get the same one, and no other connection does. */
struct token handshake_key(const struct handshake *handshake, bool is_client);

bool handshake_is_decided_here(const struct handshake *handshake);
