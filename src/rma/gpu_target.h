/* Windows whose memory is on a GPU. Only its owner touches such memory, under the library's lock and one
 * operation at a time, which keeps accumulates atomic. */
#pragma once

#include "rma/slice.h"
#include "rma/window.h"

/* Records that the window exposes this memory, if CUDA knows it, and waits for the work that may fill it. */
int window_add_gpu_memory(struct win *win, const void *base, int64_t size);
void window_remove_gpu_memory(struct win *win, const void *base);
void window_clear_gpu_memory(struct win *win);

int window_await_default_streams(struct win *win);

/* Waits for the program's work on the default streams of the GPUs that hold this process's memory. It may
 * give up the library's lock. */
static inline int window_await_gpus(struct win *win)
{
    return unlikely(win->gpu_count) ? window_await_default_streams(win) : MPI_SUCCESS;
}

/* Gives its address and its kind to a payload whose address is an offset in this process's memory. */
struct payload window_own_payload(const struct win *win, const struct payload *target);

/* Applies an operation whose target is an address on a GPU. */
int gpu_apply_operation(const struct operation *operation);

/* As slice_apply, for a window that may have memory on a GPU. The number of the driver's calls does not
 * depend on the number of runs. */
int gpu_apply_slice(const struct slice *slice, char *memory, char *old);
