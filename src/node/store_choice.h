/* Chooses between ordinary and non-temporal stores, for data that another core will read.
 *
 * Ordinary stores are fastest while the two cores share a cache. Between chiplets or sockets, each line must
 * first be taken from the reader, and stores that go straight to memory are about twice as fast. Neither a
 * virtual machine nor an unpinned rank knows which case it is in, so now and then both ways are timed.
 */
#pragma once

#include "datatype/datatype.h"

/* The timings for one reader. Starts as zero. */
struct store_choice {
    uint32_t pieces;
    int votes;           /* positive while going straight to memory is ahead */
    int64_t cached_time; /* of the trial under way, in nanoseconds for each MiB */
};

/* As payload_read. A later release store publishes the data. */
void store_choice_write(struct store_choice *store_choice, char *to, const struct payload *from,
                        int64_t position, int64_t bytes);
