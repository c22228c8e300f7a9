/* The blocks in which this process sends what is too long for a ring.
 *
 * A block is lent with a record, and is free again once the reader's published position has passed that
 * record, so the receiver writes nothing to give it back. No peer gets more than a share of the pool.
 */
#pragma once

#include "transport/shm/channel.h"

/* The offset of room for the record that the channel's writer publishes next, or NOT_IN_POOL. Short pieces
 * share a block. */
int pool_lend(struct channel *channel, int bytes);
