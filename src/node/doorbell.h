/* How a rank learns which rings to read, and how it is woken.
 *
 * A sleeper announces itself, fences, checks everything once more, and sleeps. A waker publishes, fences, and
 * reads the announcement. One of the two therefore sees the other.
 */
#pragma once

#include "node/node_memory.h"

enum sleep_state { SLEEP_NOT, SLEEP_ON_FUTEX, SLEEP_IN_EPOLL };

/* Marks the sender's ring at the receiver, and wakes the receiver. Both are local ranks.
 */
void doorbell_ring(int sender, int receiver);

void doorbell_wake(int local_rank);

/* Ends the sleep of another thread of this process. */
void doorbell_wake_self(void);

static inline bool doorbell_has_rung(void)
{
    return atomic_load_explicit(&node_memory.own->senders, memory_order_relaxed) != 0;
}

/* Clears the marks, and calls `handle` for each sender that had one. */
void doorbell_take(void (*handle)(int sender));

static inline void doorbell_set_waiting(bool is_waiting)
{
    atomic_store_explicit(&node_memory.own->is_waiting, is_waiting, memory_order_relaxed);
}

void doorbell_announce_sleep(enum sleep_state state);
void doorbell_sleep(int64_t timeout);

/* The eventfd that is written to wake this process from epoll. */
int doorbell_descriptor(void);
