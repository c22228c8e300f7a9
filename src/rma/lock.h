/* The passive-target lock on each rank's memory, and the spin lock that makes accumulates atomic.
 *
 * In a direct window each lock's queue (lock_queue.h) is in shared memory, and whoever changes it grants the
 * lock to the next. In other windows the owner of the memory keeps the queue, and is sent the changes, unless
 * the window has a card's atomics (rdma_lock.c). A dead rank's locks and requests are dropped.
 */
#pragma once

#include "rma/lock_queue.h"
#include "rma/window.h"

/* The bytes that the locks take at the start of a direct window's shared memory. A lock of zeros is free. */
int64_t lock_table_bytes(int ranks);

/* Requests the lock of the type in the target's `lock`, unless that is done, and waits a short time. True if
 * the request is still pending then. */
bool lock_is_slow(struct win *win, int rank);

/* Takes that lock, or waits for the thread that is doing so, and opens the target to operations. If a rank
 * has died with the exclusive lock, it takes the lock and also returns an error. */
int lock_acquire(struct win *win, int rank);

/* Gives up the lock or the request for it, if any, but leaves the epoch open. In a window that is not direct,
 * the release follows everything that was already sent. */
int lock_withdraw(struct win *win, int rank);

/* The same, and ends the epoch on that rank. */
int lock_release(struct win *win, int rank);

/* For a window that is not direct: the owner's side, the origin's side, and the loss of some rank. */
void lock_handle_change(struct win *win, int origin, enum lock_state state);
void lock_handle_grant(struct win *win, int rank, int32_t dead_writer);
void lock_handle_losses(struct win *win);

/* For direct windows; shared_accumulate.h says what it protects. Its holder never waits. */
struct accumulate_lock {
    _Atomic int32_t holder;       /* a rank plus one, or zero */
    struct memory_span lock_free; /* only grows */
};

/* Spins, and polls meanwhile. */
struct accumulate_lock *accumulate_lock_acquire(struct win *win, int rank);

static inline void accumulate_lock_release(struct accumulate_lock *lock)
{
    atomic_store_explicit(&lock->holder, 0, memory_order_release);
}
