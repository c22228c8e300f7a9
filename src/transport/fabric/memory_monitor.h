/* Tells the registration cache when the pages behind some addresses may have changed.
 *
 * Only private anonymous memory can be watched. Any process can take the pages of a file or of shared memory
 * away, by truncating it, and the kernel reports nothing of that.
 */
#pragma once

#include "os/address_space.h"

/* The cache defines it. The functions below call it. */
void registrations_invalidate(struct address_range pages);

enum watch_result {
    WATCH_STANDS,  /* earlier changes to the buffer's pages have been reported, and later ones will be */
    WATCH_NOT_NOW, /* another thread is in the midst of unmapping something */
    WATCH_IMPOSSIBLE,
};

/* The buffer must be readable. The first that can be watched starts a thread. */
enum watch_result memory_monitor_watch(struct address_range buffer);

/* Reports the changes so far. Without any, it only takes a few loads. */
void memory_monitor_poll(void);

/* Until the next memory_monitor_watch. */
void memory_monitor_stop(void);
