/* Timers, which expire inside a poll. A timer that is due wakes a sleeping process. A stop of the
 * process, however long, uses up only a few seconds of a delay, so it makes no long time limit run out. */
#pragma once

#include "base/list.h"

struct timer {
    struct link link;
    int64_t due;   /* zero while it is not set */
    int64_t later; /* what is left of the delay by then */
    /* May set, cancel and free any timer. */
    void (*expire)(struct timer *timer);
};

int timers_open(void);

/* Replaces the time of one that is set already. The delay is in nanoseconds. */
void timer_set(struct timer *timer, int64_t delay);
void timer_cancel(struct timer *timer);

static inline void timer_set_unless_pending(struct timer *timer, int64_t delay)
{
    if (!timer->due)
        timer_set(timer, delay);
}
