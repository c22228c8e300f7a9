/* The event loop of the head and of an agent. Signals arrive through it too. */
#pragma once

#include <sys/epoll.h>

#include "mpiexec/common/support.h"

struct watch {
    int descriptor; /* -1 once closed */
    uint32_t events;
    void (*ready)(struct watch *watch); /* may close and free any watch; NULL just ends the wait */
};

/* Blocks the signals, whose list ends with 0, and passes them to the handler. One that is ignored stays so.
 */
void loop_open(const int *signals, void (*handle_signal)(int number));

/* The clock for all deadlines, in nanoseconds. While one is waited for, it leaves out the time for which this
 * process is stopped, frozen or paused with its machine, but for an eighth of the rest of that wait at most.
 */
int64_t loop_now(void);

/* Calls the function at this interval. The ticks that a stopped process misses count as one. */
void loop_start_ticks(int64_t interval, void (*tick)(void));

/* Runs the watches that are ready, after waiting for one until the deadline or FOREVER. It may return sooner.
 */
void loop_turn(int64_t deadline);

/* No events stop the watching. False for a file, which is always ready. */
bool watch_for(struct watch *watch, uint32_t events);

/* Makes the descriptor nonblocking and, given a function, watches it for input. */
void watch_open(struct watch *watch, int descriptor, void (*ready)(struct watch *watch));
void watch_close(struct watch *watch);

/* Writes what a nonblocking descriptor takes, and watches it for room if more is left. False if it is broken.
 */
bool watch_write(struct watch *watch, struct queue *queue);
