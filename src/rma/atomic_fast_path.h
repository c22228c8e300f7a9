/* The fast path of MPI_Fetch_and_op and MPI_Win_flush on a direct window: one atomic instruction.
 *
 * The bindings try these functions first. They make no call, and return false for every other case, errors
 * included, which the checked function then handles.
 */
#pragma once

#include "rma/shared_accumulate.h"

static inline bool is_address(const void *address)
{
    return address && address != MPI_IN_PLACE;
}

/* Takes handles, since comparing them is cheaper than finding their objects. Both buffers must be in the
 * host's memory. */
static ALWAYS_INLINE bool try_fetch_and_op(const void *origin, void *result, MPI_Datatype datatype, int rank,
                                           int64_t displacement, MPI_Op op, struct win *win)
{
    int64_t width = win->counter_width;
    char *word;
    if (unlikely(datatype != win->counter_type || !is_address(result) ||
                 !find_word(win, rank, displacement, width, &word)))
        return false;
    if (likely(op == MPI_SUM && is_address(origin)))
        word_update(word, width, OP_SUM, origin, result);
    else if (op == MPI_REPLACE && is_address(origin))
        word_update(word, width, OP_REPLACE, origin, result);
    else if (op == MPI_NO_OP)
        word_update(word, width, OP_NO_OP, NULL, result);
    else
        return false;
    return true;
}

/* NULL unless the handle is that of the recent window, and the call needs no poll. */
static ALWAYS_INLINE struct win *window_for_fast_path(MPI_Win handle)
{
    struct win *win = recent_window;
    return likely(win && win->handle == handle && --win->calls_until_poll > 0) ? win : NULL;
}

static ALWAYS_INLINE bool fast_path_fetch_and_op(const void *origin, void *result, MPI_Datatype datatype,
                                                 int rank, int64_t displacement, MPI_Op op, MPI_Win handle)
{
    struct win *win = window_for_fast_path(handle);
    return likely(win) && !cuda_may_be_loaded() &&
           try_fetch_and_op(origin, result, datatype, rank, displacement, op, win);
}

static ALWAYS_INLINE bool fast_path_win_flush(int rank, MPI_Win handle)
{
    struct win *win = window_for_fast_path(handle);
    if (unlikely(!win || !window_has_locked(win, rank)))
        return false;
    window_order_memory(win);
    return true;
}

#define fast_path_win_flush_local fast_path_win_flush
