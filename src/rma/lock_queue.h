/* The holders and the waiters of the lock on one rank's memory. These functions neither wait nor send.
 *
 * Requests are granted in the order of their arrival, with one exception. A shared request that waits behind
 * an exclusive one deadlocks if a holder in turn waits for its process, so once it is overdue it joins the
 * holders. Later shared requests follow it until one of those slow holders unlocks. After that the exclusive
 * request blocks them again, so a stream of short shared locks cannot starve it.
 */
#pragma once

#include <stdatomic.h>

#include "os/compiler.h"

enum lock_state {
    LOCK_UNUSED,
    LOCK_AWAITS_SHARED,
    LOCK_AWAITS_SHARED_OVERDUE,
    LOCK_AWAITS_EXCLUSIVE,
    LOCK_HOLDS_SHARED,
    LOCK_HOLDS_EXCLUSIVE,
};

/* Zeros are a free lock, so each field that names a rank holds the rank plus one. The links and the count can
 * be worked out from the states. */
struct lock_queue {
    int32_t first_waiter;
    int32_t last_waiter;
    int32_t holder_count; /* -1 for an exclusive one */
    int32_t slow_holder;  /* while it holds the lock, shared requests pass exclusive ones */
    int32_t dead_writer;  /* the first rank that died with the exclusive lock */
    struct lock_request {
        _Atomic uint8_t state; /* its rank may read it at any time */
        bool may_be_in_use;    /* set by the caller: the rank may know that it has the lock */
        int32_t next_waiter;
    } requests[];
};

static inline int64_t lock_queue_bytes(int ranks)
{
    return (int64_t)(sizeof(struct lock_queue) + ranks * sizeof(struct lock_request));
}

static inline enum lock_state lock_queue_state(const struct lock_queue *queue, int rank)
{
    /* Orders the accesses of the earlier holders before those of a rank that finds itself a holder. */
    return atomic_load_explicit(&queue->requests[rank].state, memory_order_acquire);
}

/* Makes a request, marks it overdue, or with LOCK_UNUSED ends it, whether it was granted or not. A change
 * that does not fit the rank's state is ignored. */
void lock_queue_change(struct lock_queue *queue, int rank, enum lock_state state);

/* Ends the request of a rank that has died. */
void lock_queue_drop(struct lock_queue *queue, int rank);

/* Grants one request and returns its rank, or -1 if none is due. Call it until then after each change. */
int lock_queue_grant(struct lock_queue *queue, int ranks);

/* After a process has died in the middle of a change. The order of the requests is lost. */
void lock_queue_rebuild(struct lock_queue *queue, int ranks);
