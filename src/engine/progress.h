/* The state that polling and waiting share. */
#pragma once

#include "boot/boot.h"
#include "engine/peer.h"
#include "engine/wait.h"

struct progress {
    struct list tasks;
    bool is_polling;
    bool has_changed; /* since the polling thread last looked */
    int polls_until_clock_read;
    int64_t watches_due;
    unsigned narrow_polls; /* waits since the last full poll that have polled one transport alone */
};

extern INTERNAL struct progress progress;

/* Makes the next poll look at the watched descriptors. */
static inline void progress_poll_watches_soon(void)
{
    progress.polls_until_clock_read = 0;
    progress.watches_due = 0;
}

/* Whether a short wait for the peer, which may be NULL, had best poll its transport alone. Every so often
 * the others get their turn. */
static inline bool progress_may_poll_only(const struct peer *peer)
{
    enum { NARROW_POLLS_IN_A_ROW = 256 };
    if (!peer || !peer->transport || !peer->transport->deserves_own_polls || boot.is_oversubscribed ||
        sending_peers.first || progress.tasks.first)
        return false;
    return progress.narrow_polls++ < NARROW_POLLS_IN_A_ROW;
}

/* Offers the core to others, without the lock. */
void engine_yield(void);
