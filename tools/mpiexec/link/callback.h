/* One TCP connection from an agent to its parent, in which each end has proved that it holds a secret.
 *
 * The parent listens on a port for this one call, and gives the agent an invitation: a random ticket, the
 * port and the addresses that DUNLIN_INTERFACES allows. The agent tries all addresses at once, and the first
 * good proof wins. A proof is a keyed hash of the ticket and the address called, so it reveals nothing to a
 * stranger at a wrong address, and is of no use at the right one.
 *
 * Nothing here has a deadline, since either end may be stopped.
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
    void (*connected)(struct callback *callback, int socket); /* takes over the socket */
    struct watch listener;
    bool is_listening;
    uint64_t key[PROOF_WORDS];
    struct attempt attempts[ATTEMPT_LIMIT];
    unsigned next_attempt;
    int cause; /* the errno of the latest attempt that failed */
};

/* 128 random bits as text, from malloc. */
char *callback_draw_secret(void);

/* Returns NULL, or what is wrong. Both texts are from malloc; the invitation is one word that no shell would
 * change. */
char *callback_listen(struct callback *callback, const char *secret, char **invitation);

void callback_dial(struct callback *callback, const char *secret, const char *invitation);

/* Whether a call that was dialled may still succeed. */
bool callback_is_dialling(const struct callback *callback);

void callback_close(struct callback *callback);
