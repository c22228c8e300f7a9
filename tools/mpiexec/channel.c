#include "channel.h"

#include <errno.h>
#include <unistd.h>

static void input_ready(struct watch *watch)
{
    channel_read(CONTAINER_OF(watch, struct channel, input));
}

void channel_open(struct channel *channel, int input, int output, void (*deliver)(struct frame *frame))
{
    require(input >= 0 && output >= 0, "open a channel to an agent");
    *channel = (struct channel){.deliver = deliver};
    watch_open(&channel->input, input, input_ready);
    watch_open(&channel->output, output, NULL);
}

void channel_close(struct channel *channel)
{
    watch_close(&channel->input);
    watch_close(&channel->output);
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
        if (frame.kind != FRAME_PULSE)
            channel->deliver(&frame);
    queue_drop(&channel->incoming, before - stream.left);
    channel->silent_pulses = 0;
    if (stream.failed)
        watch_close(&channel->input);
}

bool channel_read(struct channel *channel)
{
    if (channel_has_ended(channel))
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
    watch_write(&channel->output, &channel->outgoing);
    return !channel->output.events;
}

bool channel_pulse(struct channel *channel)
{
    struct writer *writer = &channel->outgoing.writer;
    frame_end(writer, frame_begin(writer, FRAME_PULSE, HEAD));
    return ++channel->silent_pulses <= SILENT_PULSE_LIMIT;
}
