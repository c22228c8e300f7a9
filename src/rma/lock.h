/* The lock on each rank's memory, and the guard that makes accumulates atomic.
 *
 * Locks are granted in the order in which they were asked for, so nobody starves.
 */
#pragma once

#include "rma/window.h"

/* How much of the start of a direct window's segment its locks and guards take. Zeros are free ones. */
int64_t lock_table_bytes(int ranks);

/* Takes the lock of the type in the target's `lock`, or waits for the thread that is doing so, and opens the
 * target to operations. */
int lock_acquire(struct win *win, int rank);

/* Does nothing if the lock was never claimed. In a window that is not direct, the release follows everything
 * that was already sent. */
int lock_release(struct win *win, int rank);

/* The owner's side, in a window that is not direct. */
void lock_serve_request(struct win *win, int origin, enum lock_type type);
void lock_serve_release(struct win *win);

/* For direct windows; mapped.h says what it guards. Its holder never waits. */
struct guard {
    _Atomic bool is_held;
    struct memory_span unguarded; /* only grows */
};

struct guard *guard_acquire(struct win *win, int rank);

static inline void guard_release(struct guard *guard)
{
    atomic_store_explicit(&guard->is_held, false, memory_order_release);
}
