/* Passive-target synchronisation: locks and flushes. */
#include "rma/gpu_target.h"
#include "rma/lock.h"
#include "rma/origin_queue.h"
#include "rma/rdma.h"
#include "rma/rma.h"

int window_lock(int type, int rank, int assertions, struct win *win)
{
    if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE)
        return fail(MPI_ERR_LOCKTYPE, "lock_type is %d, not MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE", type);
    int error = window_check_assertions(assertions, MPI_MODE_NOCHECK);
    if (error || rank == MPI_PROC_NULL)
        return error;
    if (!window_has_rank(win, rank))
        return window_explain_rank(win, rank, "rank");
    if (window_is_in_epoch(win) && win->epoch != EPOCH_LOCK)
        return window_explain_epoch(win, "no open epoch but those of MPI_Win_lock");
    struct target *target = &win->targets[rank];
    if (target->lock != LOCK_NONE)
        return fail(MPI_ERR_RMA_SYNC, "this process has already locked rank %d of the window", rank);
    win->epoch = EPOCH_LOCK;
    win->lock_count++;
    target->lock = type == MPI_LOCK_SHARED ? LOCK_SHARED : LOCK_EXCLUSIVE;
    target->is_open = assertions & MPI_MODE_NOCHECK;
    if (!target->is_open)
        error = lock_acquire(win, rank);
    window_poll(win);
    return error;
}

static COLD int explain_not_locked(const struct win *win, int rank)
{
    if (!window_has_rank(win, rank))
        return rank == MPI_PROC_NULL ? MPI_SUCCESS : window_explain_rank(win, rank, "rank");
    return fail(MPI_ERR_RMA_SYNC, "this process has not locked rank %d of the window", rank);
}

static int complete_at_targets(struct win *win, int first, int end, origin_queue_follow_up *then)
{
    window_order_memory(win);
    int error = win->has_rdma_atomics ? rdma_apply_batches(win, first, end) : MPI_SUCCESS;
    error = first_error(error, rdma_complete(win, first, end, COMPLETE_AT_TARGET));
    return first_error(error, origin_queues_flush(win, first, end, then));
}

/* A release that is a packet follows the operations that are, and so need not wait for their replies. */
static int unlock(struct win *win, int first, int end)
{
    if (!win->has_rdma_atomics)
        return complete_at_targets(win, first, end, lock_release);
    int error = complete_at_targets(win, first, end, NULL);
    for (int rank = first; rank < end; rank++)
        error = first_error(error, lock_release(win, rank));
    return error;
}

int window_unlock(int rank, struct win *win)
{
    if (!window_has_locked(win, rank))
        return explain_not_locked(win, rank);
    if (win->epoch != EPOCH_LOCK)
        return window_explain_epoch(win, "an epoch opened by MPI_Win_lock");
    int error = rank == win->rank ? window_await_gpus(win) : MPI_SUCCESS;
    error = first_error(error, unlock(win, rank, rank + 1));
    if (--win->lock_count == 0)
        win->epoch = EPOCH_NONE;
    window_poll(win);
    return error;
}

static void withdraw_from_others(struct win *win, int awaited)
{
    for (int rank = 0; rank < win->size; rank++)
        if (rank != awaited)
            lock_withdraw(win, rank);
}

/* No lock is held during a long wait for another, so this cannot deadlock with a process that takes several
 * exclusive locks in any order. A failed release is reported when the lock is requested again. */
static int lock_mapped_ranks(struct win *win)
{
    int error = MPI_SUCCESS;
    for (int rank = 0; rank < win->size; rank++) {
        if (!win->targets[rank].is_mapped || win->targets[rank].is_open)
            continue;
        bool starts_over = lock_is_slow(win, rank);
        if (starts_over)
            withdraw_from_others(win, rank);
        error = first_error(error, lock_acquire(win, rank));
        if (starts_over)
            rank = -1;
    }
    return error;
}

/* A rank whose memory the program cannot touch is locked by the first operation on it, so the call sends
 * nothing to ranks that the epoch never uses. */
int window_lock_all(int assertions, struct win *win)
{
    int error = window_check_assertions(assertions, MPI_MODE_NOCHECK);
    if (!error)
        error = window_check_no_epoch(win);
    if (error)
        return error;
    win->epoch = EPOCH_LOCK_ALL;
    for (int rank = 0; rank < win->size; rank++) {
        struct target *target = &win->targets[rank];
        target->lock = LOCK_SHARED;
        target->is_open = assertions & MPI_MODE_NOCHECK;
    }
    error = lock_mapped_ranks(win);
    window_poll(win);
    return error;
}

int window_unlock_all(struct win *win)
{
    if (win->epoch != EPOCH_LOCK_ALL)
        return window_explain_epoch(win, "an epoch opened by MPI_Win_lock_all");
    int error = window_await_gpus(win);
    error = first_error(error, unlock(win, 0, win->size));
    win->epoch = EPOCH_NONE;
    window_poll(win);
    return error;
}

static int complete_at_origin(struct win *win, int first, int end)
{
    window_order_memory(win);
    int error = rdma_complete(win, first, end, COMPLETE_AT_ORIGIN);
    for (int rank = first; rank < end && !win->is_direct; rank++)
        error = first_error(error, origin_queue_drain(win, rank));
    return error;
}

static int flush(struct win *win, int first, int end, enum completion completion)
{
    int error = completion == COMPLETE_AT_TARGET ? complete_at_targets(win, first, end, NULL)
                                                 : complete_at_origin(win, first, end);
    window_poll(win);
    return error;
}

int window_flush(int rank, struct win *win, enum completion completion)
{
    return window_has_locked(win, rank) ? flush(win, rank, rank + 1, completion)
                                        : explain_not_locked(win, rank);
}

int window_flush_all(struct win *win, enum completion completion)
{
    if (!window_is_in_passive_epoch(win))
        return window_explain_epoch(win, "a passive-target epoch");
    return flush(win, 0, win->size, completion);
}

/* Programs call this to let other ranks' operations progress, so it polls on every call. */
int window_sync(struct win *win)
{
    int error = window_await_gpus(win);
    win->has_unfenced_stores = true;
    window_order_memory(win);
    if (win->calls_until_poll > 1)
        engine_progress();
    window_poll(win);
    return error;
}
