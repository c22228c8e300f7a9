#include "boot/control_socket.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"

int control_socket_descriptor = -1;
struct boot_callbacks boot_callbacks;

/* The replies that control_socket_await skipped, each preceded by its length. */
static struct writer skipped;

static struct probe latest_probe;
static bool has_probe;

static int fail_lost(void)
{
    return fail(MPI_ERR_OTHER, "the connection to mpiexec is broken");
}

struct writer control_socket_message(enum control_kind kind)
{
    struct writer message = {0};
    put_number(&message, kind);
    return message;
}

static int send_packet(const struct writer *message)
{
    if (message->failed)
        return fail_no_memory("a message to mpiexec");
    if (message->length > CONTROL_MESSAGE_LIMIT)
        return fail(MPI_ERR_ARG, "the request takes %zu bytes, and mpiexec accepts %d", message->length,
                    CONTROL_MESSAGE_LIMIT);
    if (TEMP_FAILURE_RETRY(send(control_socket_descriptor, message->bytes, message->length, MSG_NOSIGNAL)) <
        0)
        return fail_lost();
    return MPI_SUCCESS;
}

int control_socket_send(struct writer *message)
{
    int error = send_packet(message);
    free(message->bytes);
    return error;
}

/* Allocates nothing, so that a process that is out of memory can still finalize. */
int control_socket_send_kind(enum control_kind kind)
{
    uint8_t bytes[sizeof(int32_t)];
    struct writer message = {.bytes = bytes, .capacity = sizeof bytes};
    put_number(&message, kind);
    return send_packet(&message);
}

/* Reads the kind of a reply that has just been received. A probe is set aside at once. */
static void open_reply(struct control_reply *reply, size_t length)
{
    reply->fields = reader_of(reply->bytes, length);
    reply->kind = get_number(&reply->fields, 0, INT32_MAX);
    if (reply->kind != CONTROL_PROBE)
        return;
    latest_probe.wave = get_number(&reply->fields, 0, INT32_MAX);
    latest_probe.request = get_number(&reply->fields, PROBE_COUNT, PROBE_QUIT);
    has_probe = true;
}

static bool is_for_caller(const struct control_reply *reply)
{
    return reply->kind != CONTROL_NUDGE && reply->kind != CONTROL_PROBE;
}

/* If replies were skipped, a CONTROL_NUDGE makes the socket readable again, so that its poller finds them. */
int control_socket_await(enum control_kind kind, struct control_reply *reply)
{
    for (;;) {
        ssize_t length =
            TEMP_FAILURE_RETRY(recv(control_socket_descriptor, reply->bytes, sizeof reply->bytes, 0));
        if (length <= 0)
            return fail_lost();
        open_reply(reply, length);
        if (reply->kind == kind)
            return skipped.length > 0 ? control_socket_send_kind(CONTROL_NUDGE) : MPI_SUCCESS;
        if (is_for_caller(reply))
            put_bytes(&skipped, reply->bytes, length);
        if (skipped.failed)
            return fail_no_memory("a message from mpiexec");
    }
}

static size_t take_skipped(struct control_reply *reply)
{
    struct reader rest = reader_of(skipped.bytes, skipped.length);
    struct reader first = get_bytes(&rest);
    memcpy(reply->bytes, first.next, first.left);
    memmove(skipped.bytes, rest.next, rest.left);
    skipped.length = rest.left;
    return first.left;
}

/* Returns what recv does. */
static ssize_t receive_now(struct control_reply *reply, int flags)
{
    return recv(control_socket_descriptor, reply->bytes, sizeof reply->bytes, MSG_DONTWAIT | flags);
}

int control_socket_poll(struct control_reply *reply, bool *found)
{
    for (;;) {
        ssize_t length = skipped.length > 0 ? (ssize_t)take_skipped(reply) : receive_now(reply, 0);
        *found = length > 0;
        if (!*found)
            return length < 0 && errno == EAGAIN ? MPI_SUCCESS : fail_lost();
        open_reply(reply, length);
        if (reply->kind == CONTROL_FAULT_MESSAGE)
            boot_callbacks.fault_message(&reply->fields);
        else if (is_for_caller(reply))
            return MPI_SUCCESS;
    }
}

/* False, with the socket as it was, unless the next reply is a probe or a nudge. */
static bool take_probe_or_nudge(void)
{
    struct control_reply reply;
    ssize_t length = receive_now(&reply, MSG_PEEK);
    if (length <= 0)
        return false;
    open_reply(&reply, length);
    return !is_for_caller(&reply) && receive_now(&reply, 0) >= 0;
}

bool control_socket_take_probe(struct probe *probe)
{
    if (skipped.length > 0)
        return false;
    while (take_probe_or_nudge())
        continue;
    bool is_new = has_probe;
    *probe = latest_probe;
    has_probe = false;
    return is_new;
}

void control_socket_close(void)
{
    close(control_socket_descriptor);
    control_socket_descriptor = -1;
    free(skipped.bytes);
    skipped = (struct writer){0};
}
