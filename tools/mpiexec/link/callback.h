/* An authenticated TCP connection from an agent back to its parent.
 *
 * The parent gives the agent an invitation: a nonce, DUNLIN_ENCRYPT's value, a port, and the addresses that
 * DUNLIN_INTERFACES allows. The agent tries all addresses at once, and the first on which both ends prove the
 * shared secret wins. A proof is a keyed hash of the invitation, the destination address and the wishes for
 * encryption, so one that reaches the wrong host reveals nothing and cannot be replayed at the right address.
 *
 * All invitations of a process share one port, which is open only while one of them is unanswered. The proof
 * tells which one a connection answers.
 *
 * Two processes that have no other way to pass an invitation meet at a port that both know. They exchange
 * nonces on the connection, and then the same proofs.
 *
 * There are no timeouts, since either end may be stopped.
 */
#pragma once

#include "base/encryption.h"
#include "base/list.h"
#include "base/siphash.h"
#include "mpiexec/common/event_loop.h"

/* It starts as all zeros but for `connected`. */
struct callback {
    void (*connected)(struct callback *callback, int socket); /* takes ownership of the socket */
    struct token key;
    enum encryption_wish own_wish; /* once it has connected */
    enum encryption_wish other_wish;

    /* For the parent. */
    bool is_listening;
    struct link link;

    /* For the agent, and for both ends of a meeting. */
    struct list attempts;
    int cause; /* the errno of the latest attempt that failed */
};

/* 128 random bits as text, from malloc. */
char *callback_random_secret(void);

/* Returns NULL, or what is wrong. Both texts are from malloc; the invitation is one word that no shell would
 * change. */
char *callback_listen(struct callback *callback, const char *secret, char **invitation);

/* The two halves of callback_listen, for agents that share an invitation. Each needs a secret of its own. */
char *callback_invite(char **invitation);
void callback_expect(struct callback *callback, const char *secret, const char *invitation);

/* Takes ownership of a socket that is connected or connecting. If it fails, the cause is EACCES where the
 * secrets differ, and EPROTO where the other end is not this version of mpiexec. */
void callback_meet(struct callback *callback, const char *secret, int socket, bool is_server);

/* Sets DUNLIN_ENCRYPT's value to the parent's. */
void callback_connect(struct callback *callback, const char *secret, const char *invitation);

/* Whether a connection attempt is still in progress. */
bool callback_is_connecting(const struct callback *callback);

/* The key for TLS on the connection. */
struct token callback_key_for_tls(const struct callback *callback);

void callback_close(struct callback *callback);
