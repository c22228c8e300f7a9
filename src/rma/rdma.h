/* Windows over RDMA: the network card does the operations, so that their target's CPU need not.
 *
 * Each rank registers its memory, and for atomics or a dynamic window a control block. The ranks exchange the
 * keys, and open each at its first use. Puts and gets choose between the card and messages one by one.
 * Locks and passive-target accumulates are a matter for the whole window, since a card's atomics are not
 * atomic with a CPU's: either every rank uses the card's, on its own memory too, or none does.
 *
 *     rdma_window.c      what a window uses, its control block, and the exchange of keys
 *     rdma_queue.c       the operations in flight to one rank, and their completion
 *     rdma_control.c     reads, writes, atomics and spin locks in a rank's control block
 *     rdma_relay.c       atomics for an origin whose card does not reach the target
 *     rdma_directory.c   the memory that a rank has attached, and its keys
 *     rdma_transfer.c    puts and gets
 *     rdma_lock.c        the passive-target lock
 *     rdma_accumulate.c  accumulates
 *     rdma_batch.c       short accumulates that share a lock
 *
 * Except where it says otherwise, a function needs a window whose `rdma` is set.
 */
#pragma once

#include "rma/lock_queue.h"
#include "rma/rma.h"
#include "rma/slice.h"
#include "rma/window.h"

/* Sets `rdma` if this rank can use it, and returns the length of its keys. */
int64_t rdma_prepare(struct win *win);

/* Collective, for any window. Sets `has_rdma_atomics` if the ranks agree. */
int rdma_exchange_keys(struct win *win, int64_t longest_keys);

/* For any window. If it is in use, other ranks may still access it, so its memory stays registered. */
void rdma_destroy(struct win *win, bool is_in_use);

/* For a dynamic window. Memory that cannot be registered is left to messages. After a detach, no origin has
 * the old key. */
void rdma_attach(struct win *win, void *base, int64_t size);
void rdma_detach(struct win *win, const void *base);

/* The fast path of MPI_Put: a short run of the host's memory, with one datatype at both ends, to a rank that
 * the card has accessed before. False for every other case, errors included. */
bool rdma_try_short_put(struct win *win, const struct target_buffer *target_buffer,
                        const struct buffer *origin);

/* Starts a put or a get, by the card if it can do that well, and otherwise as origin_queue_issue. */
int rdma_transfer(struct win *win, int rank, const struct operation *operation, struct request **request);

/* In an active-target epoch the target's CPU takes part anyway, and messages need no lock. No window is
 * locked and exposed at once, so the two ways never meet. */
static inline bool rdma_does_accumulates(const struct win *win)
{
    return win->has_rdma_atomics && window_is_in_passive_epoch(win);
}

int rdma_accumulate(struct win *win, int rank, const struct operation *operation, struct request **request);

/* Applies the accumulates that have been kept back, for the ranks from `first` to before `end`. */
int rdma_apply_batches(struct win *win, int first, int end);

/* Requests the lock, marks the request overdue, or with LOCK_UNUSED gives the lock up. A grant sets the
 * target's `grant`, at once or with RMA_PACKET_HANDOVER. */
int rdma_lock_change(struct win *win, int rank, enum lock_state state);

/* Waits until the operations so far are complete, for the ranks from `first` to before `end` at once. That is
 * one rank or all. */
int rdma_complete_queues(struct win *win, int first, int end, enum completion completion);

/* The same for any window. */
static inline int rdma_complete(struct win *win, int first, int end, enum completion completion)
{
    return win->rdma ? rdma_complete_queues(win, first, end, completion) : MPI_SUCCESS;
}

void rdma_handle_relay(struct win *win, int origin, const void *body, int64_t length);
void rdma_handle_relay_reply(struct win *win, int rank, const void *body, int64_t length);
void rdma_handle_losses(struct win *win);
