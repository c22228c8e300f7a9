/* Bytes to and from one process, in order: through a TCP socket, with or without TLS, or through pipes beside
 * a local socket. Nothing here blocks. */
#pragma once

#include <sys/socket.h>

#include "base/tls.h"
#include "net/local_pipes.h"
#include "node/watch.h"

enum { SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

struct stream {
    struct watch watch;
    struct pipes pipes;
    struct tls *tls; /* NULL unless it is encrypted */
    uint32_t events; /* that the socket is being watched for */
    bool is_full;
    bool has_unsent; /* TLS holds bytes that count as written */
    bool has_ended;  /* nothing more will be added to what can be read */
    int cause;       /* the errno that ended it, if any */

    /* For the liveness check of connection.c. */
    uint32_t segments_received;
    int silent_liveness_checks;
};

static inline bool stream_is_local(const struct stream *stream)
{
    return stream->pipes.both;
}

/* Has the kernel probe a TCP connection that is idle, and end it if `seconds` pass without an answer. */
void socket_keep_alive(int socket, int seconds);

/* Whether the other host's kernel has sent anything since the last call with this count. */
bool socket_has_received(int socket, uint32_t *segments);

/* Call it when errno says why a descriptor could not be made. True if trying again may now succeed. */
bool raise_descriptor_limit(void);

/* Takes over the socket and pipes, also if it fails. */
int stream_open(struct stream *stream, struct watch watch, struct pipes pipes, int timeout);
void stream_close(struct stream *stream);

/* For a TCP stream that has just been opened. It takes no bytes until reading has finished TLS's handshake.
 * If this fails, it is closed, and errno is set. */
bool stream_encrypt(struct stream *stream, struct token key, bool is_client);

/* NULL, or why TLS has ended the stream. */
const char *stream_encryption_failure(const struct stream *stream);

/* The kernel delivers more cheaply to a socket that is not watched. One that is full is always watched. */
void stream_set_watched(struct stream *stream, bool is_watched);

/* The watch's function passes its events here before it reads. */
void stream_handle_events(struct stream *stream, uint32_t events);

/* The bytes written. After a short write, the watch runs when there is room or the stream ends. Each write,
 * even one of no parts, first sends what is unsent. */
int64_t stream_write(struct stream *stream, struct iovec *parts, int count);

/* The bytes read, or -1 at the end. The parts have TLS_READ_ROOM at least. */
int64_t stream_read(struct stream *stream, struct iovec *parts, int count);

/* Whether all that was written has reached the other host. */
bool stream_is_delivered(const struct stream *stream);

/* Whether short writes wait while an earlier one is unacknowledged. Turning it off sends them. */
void stream_set_nagle(struct stream *stream, bool is_on);

/* Acknowledges without the usual delay, for another process that may be waiting to exit or to send more. */
void stream_quick_ack(struct stream *stream);
