/* What a PACKET_DYNAMIC says. */
#pragma once

#include "engine/packet.h"

enum dynamic_step {
    STEP_PROBE,    /* nothing: the sender only wants to know whether it can be delivered */
    STEP_FAREWELL, /* the sender is finalizing, and will start no more operations */
    /* See port.h. */
    STEP_KNOCK,
    STEP_ANSWER,
    STEP_CONFIRM,
    STEP_DECLINE,
};

static inline struct header step_header(enum dynamic_step step)
{
    return (struct header){.dynamic = {PACKET_DYNAMIC, step}};
}
