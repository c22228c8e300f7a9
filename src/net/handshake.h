/* How two processes learn who is at the other end of a new connection. No input or output.
 *
 * The key is the secret on the callee's network address, and is never sent. Each greeting is signed with it,
 * together with the nonce of the side that receives it, so none after the first can be replayed:
 *
 *     caller  HELLO      names both. A callee tells nothing to one that cannot sign it.
 *     callee  CHALLENGE  proves that this is the callee.
 *     caller  PROOF      proves the caller.
 *     callee  WELCOME    only if the callee's name is the lower.
 *
 * So the process with the lower name has the last word, and it says that word on one connection alone: that
 * settles which survives when both dial at once, or when one tries several routes.
 */
#pragma once

#include "base/common_settings.h"
#include "net/address.h"

enum greeting_step {
    STEP_HELLO,
    STEP_CHALLENGE,
    STEP_PROOF,
    STEP_ACCEPT,
    /* A callee may end the call with one of these. They are not signed, and tell nothing. */
    STEP_AGAIN,
    STEP_REFUSAL,
};

struct greeting {
    /* Every wire version starts with these two. */
    char magic[6];
    uint16_t version;

    uint16_t step;
    uint16_t fabric_offer;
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
    struct greeting own;   /* a callee learns `receiver` from the hello */
    struct greeting other; /* the latest valid one */
    enum greeting_step expected;
    struct greeting arriving;
    size_t arrived;
};

enum hearing {
    HEARD_PART,
    HEARD_VALID, /* the expected greeting, now in `other` */
    HEARD_AGAIN,
    HEARD_REFUSAL,
    HEARD_OTHER_VERSION,
    HEARD_IMPOSTOR,
    HEARD_GARBAGE,
    HEARD_END, /* for whoever reads the socket */
};

/* Judges `arriving` after `bytes` more were added to it. */
enum hearing handshake_hear(struct handshake *handshake, size_t bytes);

/* The greeting to send for a step. The next step is then the expected one. */
struct greeting handshake_say(struct handshake *handshake, enum greeting_step step);

bool handshake_has_last_word(const struct handshake *handshake);
