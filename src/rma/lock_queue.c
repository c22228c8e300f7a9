#include "rma/lock_queue.h"

#include "base/assert.h"

static void set_state(struct lock_queue *queue, int rank, enum lock_state state)
{
    atomic_store_explicit(&queue->requests[rank].state, state, memory_order_release);
}

/* Adds the rank to the holders or to the waiters, according to its state. */
static void enter(struct lock_queue *queue, int rank, enum lock_state state)
{
    if (state >= LOCK_HOLDS_SHARED) {
        queue->holder_count += state == LOCK_HOLDS_SHARED ? 1 : -1;
    } else if (state != LOCK_UNUSED) {
        int32_t last = queue->last_waiter;
        queue->requests[rank].next_waiter = 0;
        *(last ? &queue->requests[last - 1].next_waiter : &queue->first_waiter) = rank + 1;
        queue->last_waiter = rank + 1;
    }
}

static void unlink_waiter(struct lock_queue *queue, int rank)
{
    int32_t previous = 0;
    int32_t *link = &queue->first_waiter;
    while (*link != rank + 1) {
        previous = *link;
        link = &queue->requests[previous - 1].next_waiter;
    }
    *link = queue->requests[rank].next_waiter;
    if (queue->last_waiter == rank + 1)
        queue->last_waiter = previous;
}

static void leave(struct lock_queue *queue, int rank, enum lock_state state)
{
    if (state >= LOCK_HOLDS_SHARED)
        queue->holder_count -= state == LOCK_HOLDS_SHARED ? 1 : -1;
    else if (state != LOCK_UNUSED)
        unlink_waiter(queue, rank);
    if (queue->slow_holder == rank + 1)
        queue->slow_holder = 0;
}

void lock_queue_change(struct lock_queue *queue, int rank, enum lock_state state)
{
    ASSERT(state < LOCK_HOLDS_SHARED);
    enum lock_state old = lock_queue_state(queue, rank);
    if (state == LOCK_UNUSED)
        leave(queue, rank, old);
    else if (old != (state == LOCK_AWAITS_SHARED_OVERDUE ? LOCK_AWAITS_SHARED : LOCK_UNUSED))
        return;
    else if (old == LOCK_UNUSED)
        enter(queue, rank, state);
    queue->requests[rank].may_be_in_use = false;
    set_state(queue, rank, state);
}

void lock_queue_drop(struct lock_queue *queue, int rank)
{
    bool may_have_written =
        lock_queue_state(queue, rank) == LOCK_HOLDS_EXCLUSIVE && queue->requests[rank].may_be_in_use;
    if (may_have_written && !queue->dead_writer)
        queue->dead_writer = rank + 1;
    lock_queue_change(queue, rank, LOCK_UNUSED);
}

static int find_holder(const struct lock_queue *queue, int ranks)
{
    int rank = 0;
    while (rank < ranks - 1 && lock_queue_state(queue, rank) != LOCK_HOLDS_SHARED)
        rank++;
    return rank;
}

/* For a lock that has shared holders, and an exclusive request first in line. */
static int find_overtaker(struct lock_queue *queue, int ranks)
{
    for (int rank = queue->first_waiter - 1; rank >= 0; rank = queue->requests[rank].next_waiter - 1) {
        enum lock_state state = lock_queue_state(queue, rank);
        if (state == LOCK_AWAITS_SHARED_OVERDUE && !queue->slow_holder)
            queue->slow_holder = find_holder(queue, ranks) + 1;
        if (state != LOCK_AWAITS_EXCLUSIVE && queue->slow_holder)
            return rank;
    }
    return -1;
}

int lock_queue_grant(struct lock_queue *queue, int ranks)
{
    int rank = queue->first_waiter - 1;
    if (rank < 0 || queue->holder_count < 0)
        return -1;
    if (queue->holder_count > 0 && lock_queue_state(queue, rank) == LOCK_AWAITS_EXCLUSIVE)
        rank = find_overtaker(queue, ranks);
    if (rank < 0)
        return -1;
    enum lock_state state =
        lock_queue_state(queue, rank) == LOCK_AWAITS_EXCLUSIVE ? LOCK_HOLDS_EXCLUSIVE : LOCK_HOLDS_SHARED;
    ASSERT(state == LOCK_HOLDS_SHARED || queue->holder_count == 0);
    unlink_waiter(queue, rank);
    enter(queue, rank, state);
    set_state(queue, rank, state);
    return rank;
}

void lock_queue_rebuild(struct lock_queue *queue, int ranks)
{
    queue->first_waiter = 0;
    queue->last_waiter = 0;
    queue->holder_count = 0;
    queue->slow_holder = 0;
    for (int rank = 0; rank < ranks; rank++)
        enter(queue, rank, lock_queue_state(queue, rank));
}
