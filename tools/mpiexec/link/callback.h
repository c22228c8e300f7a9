/* An authenticated TCP connection from an agent back to its parent.
 *
 * The parent listens on a port for this one connection, and gives the agent an invitation: a nonce, the port
 * and the addresses that DUNLIN_INTERFACES allows. The agent tries all addresses at once, and the first on
 * which both ends prove the shared secret wins. A proof is a keyed hash of the nonce and the destination
 * address, so one that reaches the wrong host reveals nothing and cannot be replayed at the right address.
 *
 * There are no timeouts, since either end may be stopped.
 */
#pragma once

#include "mpiexec/common/event_loop.h"

enum { ATTEMPT_LIMIT = 32, PROOF_WORDS = 2 };

struct attempt {
    struct watch watch;
    struct callback *callback; /* NULL while this one is unused */
    uint64_t proof[PROOF_WORDS];
    size_t received;
};

/* It starts as all zeros but for `connected`. */
struct callback {
    void (*connected)(struct callback *callback, int socket); /* takes ownership of the socket */
    struct watch listener;
    bool is_listening;
    uint64_t key[PROOF_WORDS];
    struct attempt attempts[ATTEMPT_LIMIT];
    unsigned next_attempt;
    int cause; /* the errno of the latest attempt that failed */
};

/* 128 random bits as text, from malloc. */
char *callback_random_secret(void);

/* Returns NULL, or what is wrong. Both texts are from malloc; the invitation is one word that no shell would
 * change. */
char *callback_listen(struct callback *callback, const char *secret, char **invitation);

void callback_connect(struct callback *callback, const char *secret, const char *invitation);

/* Whether a connection attempt is still in progress. */
bool callback_is_connecting(const struct callback *callback);

void callback_close(struct callback *callback);
