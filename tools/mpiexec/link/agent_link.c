#include "mpiexec/link/agent_link.h"

#include <errno.h>
#include <unistd.h>

#include "base/settings.h"

static void input_ready(struct watch *watch)
{
    agent_link_read(CONTAINER_OF(watch, struct agent_link, input));
}

void agent_link_open(struct agent_link *agent_link, void (*deliver)(struct frame *frame))
{
    *agent_link = (struct agent_link){.input.descriptor = -1, .output.descriptor = -1, .deliver = deliver};
}

void agent_link_connect(struct agent_link *agent_link, int input, int output)
{
    require(input >= 0 && output >= 0, "open a channel to an agent");
    agent_link->is_connected = true;
    watch_open(&agent_link->input, input, input_ready);
    watch_open(&agent_link->output, output, NULL);
}

void agent_link_close(struct agent_link *agent_link)
{
    watch_close(&agent_link->input);
    watch_close(&agent_link->output);
    keepalive_close(&agent_link->keepalive);
    queue_free(&agent_link->incoming);
    queue_free(&agent_link->outgoing);
}

static void skip_to_greeting(struct agent_link *agent_link)
{
    struct reader chatter = queue_contents(&agent_link->incoming);
    size_t length = strlen(AGENT_GREETING);
    const uint8_t *greeting = memmem(chatter.next, chatter.left, AGENT_GREETING, length);
    agent_link->awaits_greeting = !greeting;
    if (greeting)
        queue_drop(&agent_link->incoming, greeting + length - chatter.next);
    else if (chatter.left > length)
        queue_drop(&agent_link->incoming, chatter.left - length);
}

static void deliver_frames(struct agent_link *agent_link)
{
    struct reader stream = queue_contents(&agent_link->incoming);
    size_t before = stream.left;
    for (struct frame frame; frame_next(&stream, &frame);)
        if (frame.kind == FRAME_KEEPALIVE)
            keepalive_dial(&agent_link->keepalive, get_text(&frame.fields));
        else if (frame.kind != FRAME_PULSE)
            agent_link->deliver(&frame);
    queue_drop(&agent_link->incoming, before - stream.left);
    agent_link->silence = 0;
    if (stream.failed)
        watch_close(&agent_link->input);
}

bool agent_link_read(struct agent_link *agent_link)
{
    if (agent_link->input.descriptor < 0)
        return false;
    uint8_t *room = writer_reserve(&agent_link->incoming.writer, CHUNK_LIMIT);
    require(room, "get memory");
    ssize_t length = read(agent_link->input.descriptor, room, CHUNK_LIMIT);
    if (length == 0 || (length < 0 && errno != EAGAIN))
        watch_close(&agent_link->input);
    if (length <= 0)
        return false;
    agent_link->incoming.writer.length += length;
    if (agent_link->awaits_greeting)
        skip_to_greeting(agent_link);
    if (!agent_link->awaits_greeting)
        deliver_frames(agent_link);
    return true;
}

bool agent_link_flush(struct agent_link *agent_link)
{
    if (!agent_link->is_connected)
        return false;
    watch_write(&agent_link->output, &agent_link->outgoing);
    return !agent_link->output.events;
}

void agent_link_offer_keepalive(struct agent_link *agent_link)
{
    char *invitation = keepalive_listen(&agent_link->keepalive);
    if (!invitation)
        return;
    struct writer *writer = &agent_link->outgoing.writer;
    size_t start = frame_begin(writer, FRAME_KEEPALIVE, HEAD);
    put_text(writer, invitation);
    frame_end(writer, start);
    free(invitation);
}

void agent_link_pulse(struct agent_link *agent_link, int64_t interval)
{
    struct writer *writer = &agent_link->outgoing.writer;
    if (!agent_link->awaits_greeting)
        frame_end(writer, frame_begin(writer, FRAME_PULSE, HEAD));
    agent_link->silence += interval;
}

/* The keepalive connection may use another network than the link, so its end alone proves nothing. */
bool agent_link_is_lost(const struct agent_link *agent_link)
{
    return agent_link->keepalive.state == KEEPALIVE_BROKEN &&
           agent_link->silence > settings.link_timeout * SECOND * 2 / 3;
}
