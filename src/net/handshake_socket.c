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
union pipes_enclosure {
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

static bool note_failure(struct call *call)
{
    if (!call->cause)
        call->cause = errno;
    return false;
}

bool call_start(struct call *call, struct watch watch, uint32_t events, struct token secret, bool is_local)
{
    *call = (struct call){.watch = watch, .handshake.secret = secret, .is_local = is_local};
    struct greeting *own = &call->handshake.own;
    own->sender = name_of((struct process){boot.job, boot.rank});
    own->fabric_offer = is_local || !net_callbacks.fabric ? FABRIC_UNABLE : net_callbacks.fabric->offer();
    own->link_timeout = (uint32_t)settings.link_timeout;
    own->settings = common_settings_own();
    host_copy(own->host, boot.host, sizeof boot.host);
    if (token_draw(&own->nonce) && watch_start(&call->watch, events) == MPI_SUCCESS)
        return true;
    note_failure(call);
    close(watch.descriptor);
    call->watch.descriptor = -1;
    return false;
}

/* A new socket's buffer has room for every greeting, so a short write, which sets no errno, is a failure. */
static bool send_greeting(struct call *call, enum greeting_step step, int memory)
{
    struct greeting greeting = handshake_say(&call->handshake, step);
    struct msghdr message = {.msg_iov = &(struct iovec){&greeting, sizeof greeting}, .msg_iovlen = 1};
    union pipes_enclosure enclosure = {0};
    if (memory >= 0) {
        enclosure.header.cmsg_len = CMSG_LEN(sizeof memory);
        enclosure.header.cmsg_level = SOL_SOCKET;
        enclosure.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&enclosure.header), &memory, sizeof memory);
        message.msg_control = &enclosure;
        message.msg_controllen = sizeof enclosure;
    }
    errno = ENOBUFS;
    return sendmsg(call->watch.descriptor, &message, MSG_NOSIGNAL) == sizeof greeting || note_failure(call);
}

bool call_say(struct call *call, enum greeting_step step)
{
    if (step != STEP_PROOF || !call->is_local)
        return send_greeting(call, step, -1);
    int memory = pipes_create();
    if (memory < 0 && raise_descriptor_limit())
        memory = pipes_create();
    if (memory < 0)
        return note_failure(call);
    bool is_mapped = pipes_map(&call->pipes, memory, call->watch.descriptor, true) || note_failure(call);
    bool is_sent = is_mapped && send_greeting(call, step, memory);
    close(memory);
    return is_sent;
}

/* The kernel drops a descriptor for which the receiver has no room. */
static void accept_pipes(struct call *call, const struct msghdr *message)
{
    int memory;
    const struct cmsghdr *enclosed = CMSG_FIRSTHDR(message);
    if (!enclosed || enclosed->cmsg_type != SCM_RIGHTS || enclosed->cmsg_len != CMSG_LEN(sizeof memory)) {
        call->cause = message->msg_flags & MSG_CTRUNC ? EMFILE : EPROTO;
        return;
    }
    memcpy(&memory, CMSG_DATA(enclosed), sizeof memory);
    if (!pipes_map(&call->pipes, memory, call->watch.descriptor, false))
        note_failure(call);
    close(memory);
}

enum hearing call_hear(struct call *call)
{
    struct handshake *handshake = &call->handshake;
    struct iovec rest = {(char *)&handshake->arriving + handshake->arrived,
                         sizeof handshake->arriving - handshake->arrived};
    union pipes_enclosure enclosure;
    struct msghdr message = {.msg_iov = &rest, .msg_iovlen = 1};
    if (call->is_local && handshake->expected == STEP_PROOF && !call->pipes.both) {
        message.msg_control = &enclosure;
        message.msg_controllen = CMSG_LEN(sizeof(int));
    }
    ssize_t bytes = recvmsg(call->watch.descriptor, &message, MSG_CMSG_CLOEXEC);
    if (bytes < 0 && (errno == EAGAIN || errno == EINTR))
        return HEARD_PART;
    if (bytes < 0)
        note_failure(call);
    if (bytes <= 0)
        return HEARD_END;
    if (message.msg_control)
        accept_pipes(call, &message);
    return handshake_hear(handshake, bytes);
}

void call_end(struct call *call)
{
    if (call->watch.descriptor < 0)
        return;
    watch_stop(&call->watch);
    close(call->watch.descriptor);
    pipes_unmap(&call->pipes);
    call->watch.descriptor = -1;
}
