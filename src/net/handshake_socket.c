#include "net/handshake_socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/settings.h"
#include "boot/boot.h"
#include "net/callbacks.h"

/* Passed with a length that has room for one descriptor only, so that the kernel closes any others. */
union descriptor_message {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool token_draw(struct token *token)
{
    return TEMP_FAILURE_RETRY(getrandom(token, sizeof *token, 0)) == sizeof *token;
}

socklen_t local_endpoint_make(struct sockaddr_un *endpoint, struct token secret)
{
    struct token name = siphash(secret, "socket", strlen("socket"));
    *endpoint = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(endpoint->sun_path + 1, sizeof endpoint->sun_path - 1,
                          "dunlin-%016" PRIx64 "%016" PRIx64, name.words[0], name.words[1]);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

static bool keep_errno(struct handshake_socket *attempt)
{
    if (!attempt->cause)
        attempt->cause = errno;
    return false;
}

bool handshake_socket_start(struct handshake_socket *attempt, struct watch watch, uint32_t events,
                            struct token secret, bool is_local)
{
    *attempt = (struct handshake_socket){.watch = watch, .handshake.secret = secret, .is_local = is_local};
    struct greeting *own = &attempt->handshake.own;
    own->sender = name_of((struct process){boot.job, boot.rank});
    own->fabric_offer = is_local || !net_callbacks.fabric ? FABRIC_UNABLE : net_callbacks.fabric->offer();
    own->link_timeout = (uint32_t)settings.link_timeout;
    own->settings = common_settings_own();
    host_copy(own->host, boot.host, sizeof boot.host);
    if (token_draw(&own->nonce) && watch_start(&attempt->watch, events) == MPI_SUCCESS)
        return true;
    keep_errno(attempt);
    close(watch.descriptor);
    attempt->watch.descriptor = -1;
    return false;
}

/* A new socket's buffer has room for every greeting, so a short write, which sets no errno, is a failure. */
static bool send_greeting(struct handshake_socket *attempt, enum greeting_step step, int memory)
{
    struct greeting greeting = handshake_greeting(&attempt->handshake, step);
    struct msghdr message = {.msg_iov = &(struct iovec){&greeting, sizeof greeting}, .msg_iovlen = 1};
    union descriptor_message control = {0};
    if (memory >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof memory);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &memory, sizeof memory);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    errno = ENOBUFS;
    return sendmsg(attempt->watch.descriptor, &message, MSG_NOSIGNAL) == sizeof greeting ||
           keep_errno(attempt);
}

static bool is_encryption_due(const struct handshake *handshake)
{
    return encryption_is_due(handshake->own.encryption_wish, handshake->other.encryption_wish);
}

/* The socket is connected by the first greeting, and a server has checked the hello before it loads anything.
 */
static void prepare_encryption(struct handshake_socket *attempt, enum greeting_step step)
{
    struct greeting *own = &attempt->handshake.own;
    if (step == STEP_HELLO || step == STEP_CHALLENGE)
        own->encryption_wish = encryption_wish_for(attempt->watch.descriptor);
    if (step == STEP_CHALLENGE || step == STEP_PROOF)
        own->lacks_tls =
            own->encryption_wish != ENCRYPTION_NEVER && is_encryption_due(&attempt->handshake) && tls_load();
}

bool handshake_socket_send(struct handshake_socket *attempt, enum greeting_step step)
{
    if (!attempt->is_local)
        prepare_encryption(attempt, step);
    if (step != STEP_PROOF || !attempt->is_local)
        return send_greeting(attempt, step, -1);
    int memory = pipes_create();
    if (memory < 0 && raise_descriptor_limit())
        memory = pipes_create();
    if (memory < 0)
        return keep_errno(attempt);
    bool is_mapped =
        pipes_map(&attempt->pipes, memory, attempt->watch.descriptor, true) || keep_errno(attempt);
    bool is_sent = is_mapped && send_greeting(attempt, step, memory);
    close(memory);
    return is_sent;
}

/* The kernel drops a descriptor for which the receiver has no room. */
static void accept_pipes(struct handshake_socket *attempt, const struct msghdr *message)
{
    int memory;
    const struct cmsghdr *passed = CMSG_FIRSTHDR(message);
    if (!passed || passed->cmsg_type != SCM_RIGHTS || passed->cmsg_len != CMSG_LEN(sizeof memory)) {
        attempt->cause = message->msg_flags & MSG_CTRUNC ? EMFILE : EPROTO;
        return;
    }
    memcpy(&memory, CMSG_DATA(passed), sizeof memory);
    if (!pipes_map(&attempt->pipes, memory, attempt->watch.descriptor, false))
        keep_errno(attempt);
    close(memory);
}

enum greeting_result handshake_socket_receive(struct handshake_socket *attempt)
{
    struct handshake *handshake = &attempt->handshake;
    struct iovec rest = {(char *)&handshake->arriving + handshake->arrived,
                         sizeof handshake->arriving - handshake->arrived};
    union descriptor_message control;
    struct msghdr message = {.msg_iov = &rest, .msg_iovlen = 1};
    if (attempt->is_local && handshake->expected == STEP_PROOF && !attempt->pipes.both) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_LEN(sizeof(int));
    }
    ssize_t bytes = recvmsg(attempt->watch.descriptor, &message, MSG_CMSG_CLOEXEC);
    if (bytes < 0 && (errno == EAGAIN || errno == EINTR))
        return GREETING_INCOMPLETE;
    if (bytes < 0)
        keep_errno(attempt);
    if (bytes <= 0)
        return GREETING_CLOSED;
    if (message.msg_control)
        accept_pipes(attempt, &message);
    return handshake_receive(handshake, bytes);
}

bool handshake_socket_lacks_encryption(const struct handshake_socket *attempt, char text[CONFLICT_TEXT_LIMIT])
{
    const struct greeting *own = &attempt->handshake.own;
    const struct greeting *other = &attempt->handshake.other;
    const char *obstacle = NULL;
    if (!is_encryption_due(&attempt->handshake))
        return false;
    if (own->encryption_wish == ENCRYPTION_NEVER)
        obstacle = "DUNLIN_ENCRYPT is off here";
    else if (other->encryption_wish == ENCRYPTION_NEVER)
        obstacle = "DUNLIN_ENCRYPT is off there";
    else if (own->lacks_tls)
        obstacle = tls_load();
    else if (other->lacks_tls)
        obstacle = "OpenSSL 3 or 1.1.1 cannot be loaded there";
    if (obstacle)
        snprintf(text, CONFLICT_TEXT_LIMIT, "cannot be reached: encryption is due, as %s, but %s",
                 encryption_reason(own->encryption_wish, other->encryption_wish), obstacle);
    return obstacle;
}

/* Each side's liveness check counts on the other's probes, so both use the shorter timeout. */
bool handshake_socket_become_stream(struct handshake_socket *attempt, struct stream *stream,
                                    void (*ready)(struct watch *watch, uint32_t events))
{
    const struct handshake *handshake = &attempt->handshake;
    int timeout = (int)minimum(settings.link_timeout, maximum(handshake->other.link_timeout, 1));
    bool is_client = handshake->other.step != STEP_PROOF;
    struct watch watch = {attempt->watch.descriptor, ready};
    watch_stop(&attempt->watch);
    attempt->watch.descriptor = -1;
    return stream_open(stream, watch, attempt->pipes, timeout) == MPI_SUCCESS &&
           (!is_encryption_due(handshake) ||
            stream_encrypt(stream, handshake_key(handshake, is_client), is_client));
}

void handshake_socket_close(struct handshake_socket *attempt)
{
    if (attempt->watch.descriptor < 0)
        return;
    watch_stop(&attempt->watch);
    close(attempt->watch.descriptor);
    pipes_unmap(&attempt->pipes);
    attempt->watch.descriptor = -1;
}
