/* Frames over a pair of descriptors, between an agent and its parent. Sending never blocks. */
#pragma once

#include "frame.h"
#include "loop.h"

struct channel {
    struct watch input; /* closed once the other end is gone, or has sent something that is not a frame */
    struct watch output;
    struct queue incoming;
    struct queue outgoing; /* frames are put here */
    bool awaits_greeting;
    int silent_pulses;
    void (*deliver)(struct frame *frame);
};

enum { SILENT_PULSE_LIMIT = 5 };

void channel_open(struct channel *channel, int input, int output, void (*deliver)(struct frame *frame));
void channel_close(struct channel *channel);

static inline bool channel_has_ended(const struct channel *channel)
{
    return channel->input.descriptor < 0;
}

/* Delivers what has arrived. False if nothing had. */
bool channel_read(struct channel *channel);

/* Call it before each turn of the loop. True if nothing is left to send. */
bool channel_flush(struct channel *channel);

/* Sends a pulse. False if the other end has been silent for SILENT_PULSE_LIMIT of them. Counting pulses, not
 * time, keeps a job alive that was suspended as a whole. */
bool channel_pulse(struct channel *channel);
