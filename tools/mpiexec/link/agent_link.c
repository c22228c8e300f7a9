#include "mpiexec/link/agent_link.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/settings.h"

static void input_ready(struct watch *watch)
{
    agent_link_read(CONTAINER_OF(watch, struct agent_link, input));
}

void agent_link_open(struct agent_link *link, void (*deliver)(struct frame *frame))
{
    *link = (struct agent_link){.input.descriptor = -1, .output.descriptor = -1, .deliver = deliver};
}

void agent_link_connect(struct agent_link *link, int input, int output)
{
    require(input >= 0 && output >= 0, "open a link to an agent");
    link->is_connected = true;
    watch_open(&link->input, input, input_ready);
    watch_open(&link->output, output, NULL);
}

char *agent_link_connect_back(struct agent_link *link, const struct callback *callback, int socket,
                              bool is_agent)
{
    agent_link_connect(link, socket, fcntl(socket, F_DUPFD_CLOEXEC, 0));
    if (!encryption_is_due(callback->own_wish, callback->other_wish))
        return NULL;
    const char *obstacle = tls_load();
    if (obstacle) {
        agent_link_close(link);
        return format_text("encryption is due, as %s, but %s",
                           encryption_reason(callback->own_wish, callback->other_wish), obstacle);
    }
    link->tls = tls_open(link->output.descriptor, callback_key_for_tls(callback), is_agent);
    require(link->tls, "get memory");
    return NULL;
}

char *agent_link_encryption_failure(const struct agent_link *link)
{
    const char *failure = link->tls ? tls_failure(link->tls) : NULL;
    if (failure)
        return format_text("the encrypted connection has failed: %s", failure);
    if (link->tls && !tls_is_established(link->tls))
        return format_text("encryption is due (DUNLIN_ENCRYPT), but the other end hung up before it began; "
                           "it needs OpenSSL 3 or 1.1.1");
    return NULL;
}

void agent_link_close(struct agent_link *link)
{
    tls_close(link->tls);
    link->tls = NULL;
    watch_close(&link->input);
    watch_close(&link->output);
    keepalive_close(&link->keepalive);
    queue_free(&link->incoming);
    queue_free(&link->outgoing);
}

void agent_link_disconnect(struct agent_link *link)
{
    watch_close(&link->input);
    watch_close(&link->output);
    link->is_connected = false;
    link->silence = 0;
}

static void skip_to_greeting(struct agent_link *link)
{
    struct reader input = queue_contents(&link->incoming);
    size_t length = strlen(AGENT_GREETING);
    const uint8_t *greeting = memmem(input.next, input.left, AGENT_GREETING, length);
    link->awaits_greeting = !greeting;
    if (greeting)
        queue_drop(&link->incoming, greeting + length - input.next);
    else if (input.left > length)
        queue_drop(&link->incoming, input.left - length);
}

static void deliver_frames(struct agent_link *link)
{
    struct reader stream = queue_contents(&link->incoming);
    size_t before = stream.left;
    for (struct frame frame = {.link = link}; frame_next(&stream, &frame);)
        if (frame.kind == FRAME_KEEPALIVE)
            keepalive_connect(&link->keepalive, get_text(&frame.fields));
        else if (frame.kind != FRAME_HEARTBEAT)
            link->deliver(&frame);
    queue_drop(&link->incoming, before - stream.left);
    link->silence = 0;
    if (stream.failed)
        watch_close(&link->input);
}

/* Zero if nothing has come, and -1 at the end. */
static int64_t read_some(const struct agent_link *link, struct iovec room)
{
    if (link->tls)
        return tls_read(link->tls, &room, 1);
    ssize_t length = read(link->input.descriptor, room.iov_base, room.iov_len);
    if (length < 0 && errno == EAGAIN)
        return 0;
    return length == 0 ? -1 : length;
}

bool agent_link_read(struct agent_link *link)
{
    if (link->input.descriptor < 0)
        return false;
    uint8_t *room = writer_reserve(&link->incoming.writer, CHUNK_LIMIT);
    require(room, "get memory");
    int64_t length = read_some(link, (struct iovec){room, CHUNK_LIMIT});
    if (length < 0)
        watch_close(&link->input);
    if (length <= 0)
        return false;
    link->incoming.writer.length += length;
    if (link->awaits_greeting)
        skip_to_greeting(link);
    if (!link->awaits_greeting)
        deliver_frames(link);
    return true;
}

static bool flush_encrypted(struct agent_link *link)
{
    if (link->input.descriptor < 0 || link->output.descriptor < 0)
        return true;
    struct reader pending = queue_contents(&link->outgoing);
    size_t taken = tls_write(link->tls, &(struct iovec){(void *)pending.next, pending.left}, 1);
    queue_drop(&link->outgoing, taken);
    bool is_flushed = taken == pending.left && !tls_has_unsent(link->tls);
    watch_for(&link->output, !is_flushed && tls_could_write(link->tls) ? EPOLLOUT : 0);
    return is_flushed;
}

bool agent_link_flush(struct agent_link *link)
{
    if (!link->is_connected)
        return false;
    if (link->tls)
        return flush_encrypted(link);
    watch_write(&link->output, &link->outgoing);
    return !link->output.events;
}

void agent_link_offer_keepalive(struct agent_link *link)
{
    char *invitation = keepalive_listen(&link->keepalive);
    if (!invitation)
        return;
    struct writer *writer = &link->outgoing.writer;
    size_t start = frame_begin(writer, FRAME_KEEPALIVE, HEAD);
    put_text(writer, invitation);
    frame_end(writer, start);
    free(invitation);
}

void agent_link_send_heartbeat(struct agent_link *link, int64_t interval)
{
    struct writer *writer = &link->outgoing.writer;
    if (!link->awaits_greeting)
        frame_end(writer, frame_begin(writer, FRAME_HEARTBEAT, HEAD));
    link->silence += interval;
}

/* The keepalive connection may use another network than the link, so both must have failed. */
bool agent_link_is_lost(const struct agent_link *link)
{
    return link->keepalive.state == KEEPALIVE_BROKEN &&
           link->silence > settings.link_timeout * SECOND * 2 / 3;
}
