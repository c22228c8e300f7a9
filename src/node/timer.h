/* Things to do later, from inside a poll. An alarm that is due wakes a sleeping process. A stop of the
 * process, however long, uses up only a few seconds of a delay, so it makes no long time limit run out. */
#pragma once

#include "base/list.h"

struct alarm {
    struct link link;
    int64_t due;   /* zero while it is not set */
    int64_t later; /* what is left of the delay by then */
    /* May set, cancel and free any alarm. */
    void (*ring)(struct alarm *alarm);
};

int alarms_open(void);

/* Replaces the time of one that is set already. The delay is in nanoseconds. */
void alarm_set(struct alarm *alarm, int64_t delay);
void alarm_cancel(struct alarm *alarm);

static inline void alarm_set_unless_pending(struct alarm *alarm, int64_t delay)
{
    if (!alarm->due)
        alarm_set(alarm, delay);
}
