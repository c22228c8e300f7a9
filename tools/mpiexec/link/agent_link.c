#include "mpiexec/link/agent_link.h"

#include <errno.h>
#include <unistd.h>

#include "base/settings.h"

static void input_ready(struct watch *watch)
{
    channel_read(CONTAINER_OF(watch, struct channel, input));
}

void channel_open(struct channel *channel, void (*deliver)(struct frame *frame))
{
    *channel = (struct channel){.input.descriptor = -1, .output.descriptor = -1, .deliver = deliver};
}

void channel_connect(struct channel *channel, int input, int output)
{
    require(input >= 0 && output >= 0, "open a channel to an agent");
    channel->is_connected = true;
    watch_open(&channel->input, input, input_ready);
    watch_open(&channel->output, output, NULL);
}

void channel_close(struct channel *channel)
{
    watch_close(&channel->input);
    watch_close(&channel->output);
    keepalive_close(&channel->keepalive);
    queue_free(&channel->incoming);
    queue_free(&channel->outgoing);
}

static void skip_to_greeting(struct channel *channel)
{
    struct reader chatter = queue_contents(&channel->incoming);
    size_t length = strlen(AGENT_GREETING);
    const uint8_t *greeting = memmem(chatter.next, chatter.left, AGENT_GREETING, length);
    channel->awaits_greeting = !greeting;
    if (greeting)
        queue_drop(&channel->incoming, greeting + length - chatter.next);
    else if (chatter.left > length)
        queue_drop(&channel->incoming, chatter.left - length);
}

static void deliver_frames(struct channel *channel)
{
    struct reader stream = queue_contents(&channel->incoming);
    size_t before = stream.left;
    for (struct frame frame; frame_next(&stream, &frame);)
        if (frame.kind == FRAME_KEEPALIVE)
            keepalive_dial(&channel->keepalive, get_text(&frame.fields));
        else if (frame.kind != FRAME_PULSE)
            channel->deliver(&frame);
    queue_drop(&channel->incoming, before - stream.left);
    channel->silence = 0;
    if (stream.failed)
        watch_close(&channel->input);
}

bool channel_read(struct channel *channel)
{
    if (channel->input.descriptor < 0)
        return false;
    uint8_t *room = writer_reserve(&channel->incoming.writer, CHUNK_LIMIT);
    require(room, "get memory");
    ssize_t length = read(channel->input.descriptor, room, CHUNK_LIMIT);
    if (length == 0 || (length < 0 && errno != EAGAIN))
        watch_close(&channel->input);
    if (length <= 0)
        return false;
    channel->incoming.writer.length += length;
    if (channel->awaits_greeting)
        skip_to_greeting(channel);
    if (!channel->awaits_greeting)
        deliver_frames(channel);
    return true;
}

bool channel_flush(struct channel *channel)
{
    if (!channel->is_connected)
        return false;
    watch_write(&channel->output, &channel->outgoing);
    return !channel->output.events;
}

void channel_offer_keepalive(struct channel *channel)
{
    char *invitation = keepalive_listen(&channel->keepalive);
    if (!invitation)
        return;
    struct writer *writer = &channel->outgoing.writer;
    size_t start = frame_begin(writer, FRAME_KEEPALIVE, HEAD);
    put_text(writer, invitation);
    frame_end(writer, start);
    free(invitation);
}

void channel_pulse(struct channel *channel, int64_t interval)
{
    struct writer *writer = &channel->outgoing.writer;
    if (!channel->awaits_greeting)
        frame_end(writer, frame_begin(writer, FRAME_PULSE, HEAD));
    channel->silence += interval;
}

/* The keepalive connection may use another network than the channel, so its end alone proves nothing. */
bool channel_is_lost(const struct channel *channel)
{
    return channel->keepalive.state == KEEPALIVE_BROKEN &&
           channel->silence > settings.link_timeout * SECOND * 2 / 3;
}
