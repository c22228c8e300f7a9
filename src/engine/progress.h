/* The state that polling and waiting share. */
#pragma once

#include "engine/wait.h"

struct progress {
    struct list tasks;
    bool is_polling;
    bool has_changed; /* since the polling thread last looked */
    int polls_until_clock_read;
    int64_t watches_due;
};

extern INTERNAL struct progress progress;

/* Makes the next poll look at the watched descriptors. */
static inline void progress_poll_watches_soon(void)
{
    progress.polls_until_clock_read = 0;
    progress.watches_due = 0;
}

/* Offers the core to others, without the lock. */
void engine_yield(void);
