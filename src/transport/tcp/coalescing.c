#include "transport/tcp/coalescing.h"

/* Which packet of a burst is the first to ask for a quick acknowledgement. Those after it may be held. */
enum { FIRST_TO_ASK = 3 };

static struct {
    struct frames *frames;
    int64_t packets;
} burst;

void burst_end(void)
{
    if (!burst.frames)
        return;
    if (burst.packets > FIRST_TO_ASK)
        stream_set_nagle(&burst.frames->stream, false);
    burst.frames->is_in_burst = false;
    burst.frames = NULL;
    burst.packets = 0;
}

/* A frame that asks must have left before any is held. */
void burst_extend(struct frames *frames)
{
    if (frames != burst.frames)
        burst_end();
    burst.frames = frames;
    burst.packets++;
    if (burst.packets == FIRST_TO_ASK)
        frames->is_in_burst = true;
    else if (burst.packets == FIRST_TO_ASK + 1)
        stream_set_nagle(&frames->stream, true);
}
