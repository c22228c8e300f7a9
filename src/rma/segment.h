/* The memory of allocated and shared windows: the ranks of each host share one piece of the shared heap. */
#pragma once

#include "rma/window.h"

/* Collective, and a shortage fails on all ranks. Sets `memory` in the targets that are marked as mapped. The
 * parts are contiguous if any rank wants them so. */
int segment_create(struct win *win, int64_t alignment, bool *is_contiguous);

/* After the window's last collective, and before its communicator goes. Accepts a segment that was never
 * made. */
void segment_destroy(const struct win *win);

enum { EXCHANGE_LIMIT = 64 };

/* Collective. Fills `all` with each rank's record of up to EXCHANGE_LIMIT bytes, of which this rank's is in
 * place. A record's first int64_t is used to tell whether its rank has an `error`, in which case all fail. */
int window_exchange(struct win *win, void *all, int64_t bytes, int error);
