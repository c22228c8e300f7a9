/* Spreads ranks over the cores, without pinning them.
 *
 * The kernel likes to wake a process on its waker's core. Ranks that then take turns there, each yielding
 * while it waits, look like light work that is best left together, and may stay so for long while other cores
 * idle.
 */
#pragma once

#include "os/compiler.h"

/* For a rank that is about to yield: moves it if the job's ranks are spread unevenly over the cores that it
 * may use. Its affinity ends as it was. */
void balancing_spread(int64_t now);

/* On an oversubscribed host: whether some rank that shares this one's core could get on if it had the core. A
 * hint, which knows only of this job's ranks and of shared memory. */
bool balancing_is_core_wanted(void);

/* Publishes the event that this rank waits for if that rings no doorbell, and zero otherwise. Two ranks that
 * wait for the same event gain nothing by yielding to each other. Any other rank must assume that it has
 * happened. */
void balancing_await(uint64_t event);
