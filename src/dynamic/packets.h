/* The types of PACKET_DYNAMIC. */
#pragma once

#include "engine/packet.h"

enum dynamic_step {
    DYNAMIC_PROBE,      /* empty: the sender tests whether the receiver can be reached */
    DYNAMIC_FINALIZING, /* the sender is finalizing, and will start no more operations */
    /* See port.h. */
    DYNAMIC_CONNECT,
    DYNAMIC_ACCEPT,
    DYNAMIC_CONFIRM,
    DYNAMIC_DECLINE,
};

static inline struct header step_header(enum dynamic_step step)
{
    return (struct header){.dynamic = {PACKET_DYNAMIC, step}};
}
