/* Exchange buffers: blocks of shared memory whose ownership passes to the receiver with the data.
 *
 * Reading a block brings it into the reader's cache, so the reader keeps it for its own next piece, to
 * whichever rank. Ranks that exchange data thus write only to lines that they hold already, which saves half
 * of the traffic between the cores that a block from the pool costs.
 *
 * An exchange buffer has one holder at a time: its owner at first, and then the reader of each record that
 * names it. A holder of too many returns the oldest to its owner. Nobody waits for an exchange buffer, so one
 * that a dead or idle rank holds costs speed alone.
 */
#pragma once

#include "transport/shm/shared_layout.h"

enum { NO_EXCHANGE_BUFFER = -1 };

/* An exchange buffer to write, or NO_EXCHANGE_BUFFER. A rank gets no more of them than it has lately read
 * pieces, so a stream in one direction stays in the pool. */
int exchange_buffer_take(void);

/* A piece has been read, and will not be looked at again. NO_EXCHANGE_BUFFER if it lay elsewhere. */
void exchange_buffer_keep(int exchange_buffer);
