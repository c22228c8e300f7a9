/* The descriptors that this process reacts to: sockets and timers. A waiting rank sleeps on all of them. */
#pragma once

#include "os/epoll.h"

struct watch {
    int descriptor;
    /* Runs inside a poll, with the epoll events. It may stop and free any watch, and must not wait. */
    void (*ready)(struct watch *watch, uint32_t events);
};

int watch_start(struct watch *watch, uint32_t events);
int watch_change(struct watch *watch, uint32_t events);

/* Until the next watch_start. */
void watch_pause(struct watch *watch);

/* Call it before closing the descriptor. */
void watch_stop(struct watch *watch);

/* For a child of fork. It must not keep its parent's connections open, or peers would miss their end. */
void watch_abandon_all(void);

/* Has that include a descriptor which is not watched. Undo it before closing the descriptor. */
void watch_keep_from_children(int descriptor, bool is_kept);

extern INTERNAL int watch_count;

static inline bool watch_is_any(void)
{
    return watch_count > 0;
}

/* Runs the watches that are ready; true if there were any. The engine does so now and then, and after a
 * sleep; a transport that expects traffic does so from its own poll. */
bool watch_poll(void);

/* Sleeps until a watch is ready or this process's wake-up descriptor rings, for at most `timeout` nanoseconds
 * or FOREVER. Runs no watch, and needs no lock. */
void watch_sleep(int64_t timeout);
