#include "net/socket_stream.h"

#include <errno.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "base/network_interfaces.h"
#include "os/clock.h"

enum { PROBES_PER_TIMEOUT = 4, LONGEST_PROBE_INTERVAL = 32767 };

/* Options only tune: a sandbox that lacks one still carries the bytes. */
static void set_option(int socket, int level, int option, int value)
{
    setsockopt(socket, level, option, &value, sizeof value);
}

/* TCP_USER_TIMEOUT would also end a connection whose window stays closed, as that of a process that computes
 * or is stopped does. So socket_has_received covers the time when bytes are waiting. */
void socket_keep_alive(int socket, int seconds)
{
    int interval = (int)minimum(maximum(seconds / PROBES_PER_TIMEOUT, 1), LONGEST_PROBE_INTERVAL);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, interval);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, (int)maximum(seconds / interval, 1));
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, true);
}

/* Counts every segment, so the other side's probes are a sign of life even while its window is closed. A
 * sandbox that does not count them gives zero. */
bool socket_has_received(int socket, uint32_t *segments)
{
    struct tcp_info info = {0};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    bool was_received = info.tcpi_segs_in == 0 || info.tcpi_segs_in != *segments;
    *segments = info.tcpi_segs_in;
    return was_received;
}

bool raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (errno != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= limit.rlim_max)
        return false;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

int stream_open(struct stream *stream, struct watch watch, struct pipes pipes, int timeout)
{
    *stream = (struct stream){.watch = watch, .pipes = pipes, .events = EPOLLIN};
    if (!stream_is_local(stream)) {
        set_option(watch.descriptor, IPPROTO_TCP, TCP_NODELAY, true);
        socket_keep_alive(watch.descriptor, timeout);
        /* Nothing can congest there, so the pacing of a default such as BBR only costs time. */
        if (connection_stays_on_host(watch.descriptor))
            setsockopt(watch.descriptor, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    }
    int error = watch_start(&stream->watch, EPOLLIN);
    if (error) {
        close(watch.descriptor);
        pipes_unmap(&stream->pipes);
    }
    return error;
}

void stream_close(struct stream *stream)
{
    tls_close(stream->tls);
    stream->tls = NULL;
    watch_stop(&stream->watch);
    close(stream->watch.descriptor);
    pipes_unmap(&stream->pipes);
}

void stream_set_watched(struct stream *stream, bool is_watched)
{
    uint32_t events = is_watched ? EPOLLIN : 0;
    if (stream->is_full)
        events = stream->tls && !tls_could_write(stream->tls) ? EPOLLIN : EPOLLIN | EPOLLOUT;
    if (events == stream->events)
        return;
    int error = MPI_SUCCESS;
    if (!events)
        watch_pause(&stream->watch);
    else if (stream->events)
        error = watch_change(&stream->watch, events);
    else
        error = watch_start(&stream->watch, events);
    if (error)
        error_fatal("cannot watch a connection: %s", strerror(errno));
    stream->events = events;
}

static void set_full(struct stream *stream, bool is_full)
{
    stream->is_full = is_full;
    stream_set_watched(stream, true);
}

/* The kernel reports a connection's error once, to whichever call comes first. */
static int64_t bytes_or_keep_error(struct stream *stream, ssize_t result)
{
    if (result < 0 && errno != EAGAIN && errno != EINTR && !stream->cause)
        stream->cause = errno;
    return maximum(result, 0);
}

static int64_t read_socket(struct stream *stream, struct iovec *parts, int count)
{
    int socket = stream->watch.descriptor;
    ssize_t result = count == 1 ? recv(socket, parts->iov_base, parts->iov_len, 0)
                                : recvmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count}, 0);
    if (result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR))
        stream->has_ended = true;
    return bytes_or_keep_error(stream, result);
}

static void note_unsent(struct stream *stream)
{
    stream->has_unsent = tls_has_unsent(stream->tls);
    if (stream->has_unsent)
        set_full(stream, true);
}

bool stream_encrypt(struct stream *stream, struct token key, bool is_client)
{
    stream->tls = tls_open(stream->watch.descriptor, key, is_client);
    if (!stream->tls) {
        stream_close(stream);
        errno = ENOMEM;
        return false;
    }
    note_unsent(stream);
    return true;
}

const char *stream_encryption_failure(const struct stream *stream)
{
    return stream->tls ? tls_failure(stream->tls) : NULL;
}

/* A writer that has waited for TLS's handshake goes on as after a full socket: when the watch reports room.
 */
static NEVER_INLINE int64_t read_encrypted(struct stream *stream, const struct iovec *parts, int count)
{
    bool was_established = tls_is_established(stream->tls);
    int64_t bytes = tls_read(stream->tls, parts, count);
    if (bytes < 0) {
        stream->cause = errno;
    } else if (!was_established) {
        note_unsent(stream);
        stream_set_watched(stream, true);
    }
    return bytes;
}

static int64_t length_of(const struct iovec *parts, int count)
{
    size_t length = 0;
    for (int index = 0; index < count; index++)
        length += parts[index].iov_len;
    return (int64_t)length;
}

static NEVER_INLINE int64_t write_encrypted(struct stream *stream, const struct iovec *parts, int count)
{
    int64_t written = tls_write(stream->tls, parts, count);
    note_unsent(stream);
    if (written < length_of(parts, count))
        set_full(stream, true);
    return written;
}

void stream_handle_events(struct stream *stream, uint32_t events)
{
    char wake_ups[64];
    if (stream_is_local(stream))
        read_socket(stream, &(struct iovec){wake_ups, sizeof wake_ups}, 1);
    else if (events & EPOLLOUT)
        set_full(stream, false);
}

int64_t stream_write(struct stream *stream, struct iovec *parts, int count)
{
    if (stream_is_local(stream))
        return pipes_write(&stream->pipes, parts, count);
    if (unlikely(stream->tls))
        return write_encrypted(stream, parts, count);
    int socket = stream->watch.descriptor;
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    ssize_t result = count == 1 ? send(socket, parts->iov_base, parts->iov_len, MSG_NOSIGNAL)
                                : sendmsg(socket, &message, MSG_NOSIGNAL);
    int64_t written = bytes_or_keep_error(stream, result);
    if (written < length_of(parts, count))
        set_full(stream, true);
    return written;
}

int64_t stream_read(struct stream *stream, struct iovec *parts, int count)
{
    if (unlikely(stream->tls))
        return read_encrypted(stream, parts, count);
    int64_t bytes = stream_is_local(stream) ? pipes_read(&stream->pipes, parts, count)
                                            : read_socket(stream, parts, count);
    return bytes == 0 && stream->has_ended ? -1 : bytes;
}

/* Exiting resets a connection that has unread bytes, and a reset discards what has not been acknowledged. */
bool stream_is_delivered(const struct stream *stream)
{
    int waiting = 0;
    return stream_is_local(stream) || ioctl(stream->watch.descriptor, SIOCOUTQ, &waiting) != 0 ||
           waiting == 0;
}

void stream_set_nagle(struct stream *stream, bool is_on)
{
    if (!stream_is_local(stream))
        set_option(stream->watch.descriptor, IPPROTO_TCP, TCP_NODELAY, !is_on);
}

void stream_quick_ack(struct stream *stream)
{
    if (!stream_is_local(stream))
        set_option(stream->watch.descriptor, IPPROTO_TCP, TCP_QUICKACK, true);
}
