/* Waiting for descriptors and timers. A call that fails sets errno. */
#pragma once

#include <sys/epoll.h>

#include "os/compiler.h"

/* A sleeper waits on an outer set that holds the inner one and a wake-up descriptor. It thus takes no event
 * away from a thread that polls the inner set, and that thread cannot take the wake-up from it. */
struct event_sets {
    int inner;
    int outer;
};

/* The wake-up descriptor is never read: each write to it is an edge for all processes that share it. */
bool event_sets_open(struct event_sets *sets, int wakeup_fd);

/* `operation` is EPOLL_CTL_ADD, EPOLL_CTL_MOD or EPOLL_CTL_DEL. */
bool event_sets_change(const struct event_sets *sets, int operation, int descriptor, uint32_t events,
                       void *subject);

/* The number of events, or -1. Does not wait. */
int event_sets_poll(const struct event_sets *sets, struct epoll_event *events, int capacity);

/* For at most `timeout` nanoseconds, or FOREVER. A signal ends it early, and is no failure. */
bool event_sets_sleep(const struct event_sets *sets, int64_t timeout);

bool wakeup_fd_signal(int wakeup_fd);

/* A descriptor that is readable from a time of clock_now on. Setting it, to zero for never, clears that. */
int timer_fd_create(void);
bool timer_fd_set(int timer_fd, int64_t due);
