/* Lets the kernel join packets that are sent one after another with no poll between.
 *
 * A segment costs both kernels many times what a system call does. So a few packets into a burst, Nagle's
 * algorithm is turned on until the next poll. The program may compute instead of polling, so the frames of a
 * burst ask their reader to acknowledge at once, which releases what is held within a round trip.
 */
#pragma once

#include "net/framing.h"

/* Comes before each send. */
void burst_extend(struct frames *frames);

/* Comes with each poll, and before a stream closes. */
void burst_end(void);
