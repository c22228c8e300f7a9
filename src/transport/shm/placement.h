/* Keeps ranks off each other's cores, without pinning them.
 *
 * The kernel likes to wake a process on its waker's core. Two ranks that then take turns there, each yielding
 * while it waits, look like light work that is best left together, and may stay so for long while other cores
 * idle.
 */
#pragma once

#include "base/compiler.h"

/* Call it before a yield, on a host that is not crowded. If a local rank before this one is waiting on the
 * same core, the calling thread moves to one that has no rank, and is then as free to move as it was. */
void placement_avoid_neighbors(int64_t now);
