/* The memory of allocated and shared windows: the ranks of each host share one piece of the shared heap. */
#pragma once

#include "rma/window.h"

/* Collective, and a shortage fails on all ranks. Sets `memory` in the targets that are marked as mapped. The
 * parts are contiguous if any rank wants them so. */
int window_memory_create(struct win *win, int64_t alignment, bool *is_contiguous);

/* After the window's last collective, and before its communicator goes. Does nothing if the memory was never
 * made. */
void window_memory_destroy(const struct win *win);
