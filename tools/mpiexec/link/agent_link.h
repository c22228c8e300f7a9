/* Frames over a pair of descriptors, between an agent and its parent. Sending never blocks. */
#pragma once

#include "mpiexec/link/frame.h"
#include "mpiexec/link/keepalive.h"

struct channel {
    struct watch input; /* closed once the other end is gone, or has sent something that is not a frame */
    struct watch output;
    struct queue incoming;
    struct queue outgoing; /* frames are put here */
    bool is_connected;
    bool awaits_greeting;
    int64_t silence; /* the intervals of the pulses since anything came, so a stop of this process adds one */
    struct keepalive keepalive;
    void (*deliver)(struct frame *frame);
};

/* Frames can be put in at once. They wait until the channel has its descriptors. */
void channel_open(struct channel *channel, void (*deliver)(struct frame *frame));
void channel_connect(struct channel *channel, int input, int output);
void channel_close(struct channel *channel);

static inline bool channel_has_ended(const struct channel *channel)
{
    return channel->is_connected && channel->input.descriptor < 0;
}

/* Delivers what has arrived. False if nothing had. */
bool channel_read(struct channel *channel);

/* Call it before each turn of the loop. True if nothing is left to send. */
bool channel_flush(struct channel *channel);

/* Invites the agent at the other end to a keepalive connection. */
void channel_offer_keepalive(struct channel *channel);

/* Call it at this interval. Pulses also make ssh or srun notice in the end that its own connection is dead.
 */
void channel_pulse(struct channel *channel, int64_t interval);

/* Whether nothing comes from the other host any more, not even from its kernel. */
bool channel_is_lost(const struct channel *channel);
