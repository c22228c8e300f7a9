#include "mpiexec/link/agent_link.h"

#include <errno.h>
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

void agent_link_close(struct agent_link *link)
{
    watch_close(&link->input);
    watch_close(&link->output);
    keepalive_close(&link->keepalive);
    queue_free(&link->incoming);
    queue_free(&link->outgoing);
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
    for (struct frame frame; frame_next(&stream, &frame);)
        if (frame.kind == FRAME_KEEPALIVE)
            keepalive_connect(&link->keepalive, get_text(&frame.fields));
        else if (frame.kind != FRAME_HEARTBEAT)
            link->deliver(&frame);
    queue_drop(&link->incoming, before - stream.left);
    link->silence = 0;
    if (stream.failed)
        watch_close(&link->input);
}

bool agent_link_read(struct agent_link *link)
{
    if (link->input.descriptor < 0)
        return false;
    uint8_t *room = writer_reserve(&link->incoming.writer, CHUNK_LIMIT);
    require(room, "get memory");
    ssize_t length = read(link->input.descriptor, room, CHUNK_LIMIT);
    if (length == 0 || (length < 0 && errno != EAGAIN))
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

bool agent_link_flush(struct agent_link *link)
{
    if (!link->is_connected)
        return false;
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
