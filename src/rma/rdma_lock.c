/* The passive-target lock as a word that the card's atomics change.
 *
 * A request that meets nobody in its way takes one atomic, and so does its release. Any other joins the
 * waiters, an array in the target's control block under a spin lock, and sets HAS_WAITERS, which sends all
 * later requests the same way. It then sleeps. Whoever changes the waiters, or is the last to leave the lock
 * while it has some, takes the lock for those that are due and sends them a packet.
 *
 * Requests are granted in order, but an overdue shared one joins shared holders, as in lock_queue.h.
 *
 * A shared request counts itself as a holder before it knows whether it may. If not, it takes that back as it
 * joins the waiters, and so makes any grant that its count has held up.
 */
#include <stdlib.h>

#include "rma/rdma_control.h"

#define ONE_SHARED UINT64_C(1)
#define SHARED_COUNT UINT64_C(0xffffffff)
#define EXCLUSIVE (UINT64_C(1) << 32)
#define HAS_WAITERS (UINT64_C(1) << 33)

/* A waiter is its rank, and its enum lock_state in the lowest bits. */
enum { STATE_BITS = 2, STATE_MASK = (1 << STATE_BITS) - 1 };

_Static_assert((int)LOCK_AWAITS_EXCLUSIVE <= (int)STATE_MASK, "a waiter's state fits its bits");

/* This process's copy, while it has the spin lock. */
struct waiters {
    uint32_t *waiting;
    int count;
    uint32_t *granted;
    int granted_count;
};

static int add_to_lock(struct rdma_queue *queue, uint64_t amount, uint64_t *old)
{
    return rdma_update(queue, offsetof(struct control_block, lock),
                       (struct remote_atomic){.kind = ATOMIC_ADD, .operand = amount}, old);
}

/* A request that is no longer there to become overdue has been granted. */
static void enter(struct waiters *waiters, int rank, enum lock_state state)
{
    uint32_t own = (uint32_t)rank << STATE_BITS;
    if (state == LOCK_AWAITS_SHARED || state == LOCK_AWAITS_EXCLUSIVE)
        waiters->waiting[waiters->count++] = own | state;
    for (int index = 0; index < waiters->count && state == LOCK_AWAITS_SHARED_OVERDUE; index++)
        if (waiters->waiting[index] == (own | LOCK_AWAITS_SHARED))
            waiters->waiting[index] = own | state;
}

static bool is_due(enum lock_state state, uint64_t word, bool is_first)
{
    if (word & EXCLUSIVE)
        return false;
    if (state == LOCK_AWAITS_EXCLUSIVE)
        return is_first && !(word & SHARED_COUNT);
    return is_first || state == LOCK_AWAITS_SHARED_OVERDUE;
}

/* Returns the lock word with the new holders. */
static uint64_t grant(struct waiters *waiters, uint64_t word)
{
    int kept = 0;
    for (int index = 0; index < waiters->count; index++) {
        uint32_t waiter = waiters->waiting[index];
        enum lock_state state = waiter & STATE_MASK;
        if (is_due(state, word, kept == 0)) {
            word += state == LOCK_AWAITS_EXCLUSIVE ? EXCLUSIVE : ONE_SHARED;
            waiters->granted[waiters->granted_count++] = waiter >> STATE_BITS;
        } else {
            waiters->waiting[kept++] = waiter;
        }
    }
    waiters->count = kept;
    return kept > 0 ? word : word - HAS_WAITERS;
}

/* While HAS_WAITERS is set, only the holder of the spin lock adds holders, so the word that it has read can
 * be wrong only in having too many. Whoever takes the last of those away comes here next. */
static int update_waiters(struct rdma_queue *queue, struct waiters *waiters, enum lock_state state)
{
    int64_t offset = offsetof(struct control_block, waiters);
    uint64_t change =
        (waiters->count == 0 ? HAS_WAITERS : 0) - (state == LOCK_AWAITS_SHARED ? ONE_SHARED : 0);
    uint64_t word = 0;
    if (waiters->count > 0)
        rdma_start(rdma_operation_on_control_block(queue, RDMA_GET, offset, waiters->waiting,
                                                   waiters->count * (int64_t)sizeof(uint32_t)));
    int error = add_to_lock(queue, change, &word);
    if (error)
        return error;
    word += change;
    enter(waiters, queue->win->rank, state);
    change = grant(waiters, word) - word;
    if (waiters->count > 0)
        error = rdma_write(queue, offset, waiters->waiting, waiters->count * (int64_t)sizeof(uint32_t));
    return error || change == 0 ? error : add_to_lock(queue, change, &word);
}

/* A packet must have left before this process goes back to computing. Its receiver waits inside MPI. */
static int hand_over(const struct rdma_queue *queue, const struct waiters *waiters)
{
    int error = MPI_SUCCESS;
    for (int index = 0; index < waiters->granted_count; index++)
        error = first_error(error,
                            window_send_packet(queue->win, (int)waiters->granted[index], RMA_PACKET_HANDOVER,
                                               &(int32_t){queue->rank}, sizeof(int32_t)));
    for (int index = 0; index < waiters->granted_count; index++)
        error = first_error(error, window_await_departure(queue->win, (int)waiters->granted[index]));
    return error;
}

/* The spin lock's value is the number of waiters. LOCK_UNUSED only makes the grants that are due. */
static int edit_waiters(struct rdma_queue *queue, enum lock_state state)
{
    int64_t offset = offsetof(struct control_block, waiters_lock);
    uint64_t count = queue->waiters_lock;
    int error = rdma_spin_lock(queue, offset, &count);
    if (error)
        return error;
    uint32_t *room = calloc(2 * (count + 1), sizeof *room);
    if (!room)
        error_fatal("out of memory for the lock on rank %d of a window", queue->rank);
    struct waiters waiters = {.waiting = room, .count = (int)count, .granted = room + count + 1};
    error = update_waiters(queue, &waiters, state);
    queue->waiters_lock = waiters.count;
    if (!error)
        error = rdma_spin_unlock(queue, offset, count, waiters.count);
    if (!error)
        error = hand_over(queue, &waiters);
    free(room);
    return error;
}

static int request(struct rdma_queue *queue, enum lock_state state)
{
    bool is_shared = state == LOCK_AWAITS_SHARED;
    struct remote_atomic atomic = is_shared
                                      ? (struct remote_atomic){.kind = ATOMIC_ADD, .operand = ONE_SHARED}
                                      : (struct remote_atomic){ATOMIC_COMPARE_SWAP, EXCLUSIVE, 0};
    uint64_t old = 0;
    queue->held_lock = atomic.operand;
    int error = rdma_update(queue, offsetof(struct control_block, lock), atomic, &old);
    if (error)
        return error;
    if (is_shared ? old & ~SHARED_COUNT : old)
        return edit_waiters(queue, state);
    queue->win->targets[queue->rank].grant = GRANT_RECEIVED;
    return MPI_SUCCESS;
}

static int release(struct rdma_queue *queue)
{
    uint64_t held = queue->held_lock;
    uint64_t old = 0;
    int error = add_to_lock(queue, -held, &old);
    bool was_last = held == EXCLUSIVE || (old & SHARED_COUNT) == ONE_SHARED;
    return !error && was_last && (old & HAS_WAITERS) ? edit_waiters(queue, LOCK_UNUSED) : error;
}

int rdma_lock_change(struct win *win, int rank, enum lock_state state)
{
    struct rdma_queue *queue = rdma_queue_to(win, rank);
    if (!queue)
        return fail_no_memory("the lock on a window");
    if (state == LOCK_UNUSED)
        return release(queue);
    return state == LOCK_AWAITS_SHARED_OVERDUE ? edit_waiters(queue, state) : request(queue, state);
}
