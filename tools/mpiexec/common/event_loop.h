/* The event loop of the head and of an agent. Signals arrive through it too. */
#pragma once

#include <sys/epoll.h>

#include "mpiexec/common/support.h"

struct watch {
    int descriptor; /* -1 once closed */
    uint32_t events;
    void (*ready)(struct watch *watch); /* may close and free any watch; NULL just ends the wait */
};

/* Blocks the signals in the set (signals.h) and passes them to the handler. Ignored signals stay
 * ignored. A second call in one process keeps its watches. */
void loop_open(uint64_t signals, void (*handle_signal)(int number));

/* The clock for all deadlines, in nanoseconds. During a wait with a deadline it does not count the time for
 * which the process is stopped or frozen, except for at most an eighth of the remaining wait. */
int64_t loop_now(void);

/* Calls the function at this interval. The ticks that a stopped process misses count as one. */
void loop_start_ticks(int64_t interval, void (*tick)(void));

/* Waits for events until the deadline at the latest, which may be FOREVER, and runs the ready watches. */
void loop_turn(int64_t deadline);

/* Sets the epoll events to wait for; 0 stops watching. False for a regular file, which is always ready. */
bool watch_for(struct watch *watch, uint32_t events);

/* Makes the descriptor nonblocking and, given a function, watches it for input. */
void watch_open(struct watch *watch, int descriptor, void (*ready)(struct watch *watch));
void watch_close(struct watch *watch);

/* Writes as much as possible without blocking, and watches for room if more is left. False on an error. */
bool watch_write(struct watch *watch, struct queue *queue);
