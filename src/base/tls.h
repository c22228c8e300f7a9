/* TLS 1.3 on a socket that does not block, between two ends that share a key. OpenSSL is loaded on need.
 *
 * The key authenticates both ends, and an ephemeral Diffie-Hellman exchange keeps recorded traffic secret
 * from whoever learns the key later. Reading drives the handshake. Only one thread may be in here at a time.
 */
#pragma once

#include <sys/uio.h>

#include "base/siphash.h"

/* The least room that a read needs. */
enum { TLS_READ_ROOM = 32 * KIB };

struct tls;

/* After this many records a sender changes its key, which AES-GCM needs. A test lowers it. */
extern INTERNAL int64_t tls_records_per_key;

/* Loads OpenSSL at the first call. NULL, or a sentence that says why there is no TLS. */
const char *tls_load(void);

/* Call it once tls_load has succeeded. NULL if memory ran out; other failures show in a read. The socket
 * stays the caller's. */
struct tls *tls_open(int socket, struct token key, bool is_client);

/* Takes NULL too. */
void tls_close(struct tls *tls);

/* As recvmsg, but the end of the stream is -1 with errno set to its cause or zero, and nothing yet is zero.
 * Whatever could be read next is still in the socket, so epoll reports it. */
int64_t tls_read(struct tls *tls, const struct iovec *parts, int count);

/* Sends what is unsent, and then as much of the parts as it can. Returns the bytes of those that it has
 * taken, some of which may now be unsent. A failure shows in the next read. */
int64_t tls_write(struct tls *tls, const struct iovec *parts, int count);

/* Whether encrypted bytes wait here for room in the socket. */
bool tls_has_unsent(const struct tls *tls);

bool tls_is_established(const struct tls *tls);

/* Whether a write would get further if the socket had room. */
static inline bool tls_could_write(const struct tls *tls)
{
    return tls_is_established(tls) || tls_has_unsent(tls);
}

/* NULL, or why TLS itself has ended the stream. */
const char *tls_failure(const struct tls *tls);
