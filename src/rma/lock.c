#include "rma/lock.h"

#include <sched.h>

#include "base/assert.h"
#include "engine/peer.h"
#include "node/node.h"
#include "os/clock.h"
#include "rma/rdma.h"

enum { SPINS_PER_YIELD = 100 };

/* After this long a request is overdue. It is several time slices, so that a holder that has only lost its
 * CPU seldom counts as slow. */
#define OVERDUE_AFTER (10 * MILLISECOND)

/* One rank's locks in shared memory. The queue starts in the cache line of the spin lock that protects it. */
struct shared_lock {
    _Alignas(CACHE_LINE) struct accumulate_lock accumulate_lock;
    _Alignas(CACHE_LINE) _Atomic int32_t editor; /* the rank that is changing the queue, plus one */
    char queue[];
};

static const char purpose[] = "for the lock on a window";

/* Direct windows */

static int64_t lock_bytes(int ranks)
{
    return round_up((int64_t)offsetof(struct shared_lock, queue) + lock_queue_bytes(ranks), CACHE_LINE);
}

int64_t lock_table_bytes(int ranks)
{
    return ranks * lock_bytes(ranks);
}

static struct shared_lock *lock_of(const struct win *win, int rank)
{
    ASSERT(win->is_direct);
    return (struct shared_lock *)(win->shared_memory.address + rank * lock_bytes(win->size));
}

static struct lock_queue *queue_of(const struct win *win, int rank)
{
    return (struct lock_queue *)lock_of(win, rank)->queue;
}

static NEVER_INLINE bool spin_until_free(const struct win *win, _Atomic int32_t *word)
{
    for (int spins = 1;; spins = spins % SPINS_PER_YIELD + 1) {
        int32_t holder = atomic_load_explicit(word, memory_order_relaxed);
        bool is_dead = holder && lost_peer_count > 0 && window_loss_of(win, holder - 1);
        if ((!holder || is_dead) && atomic_compare_exchange_weak(word, &holder, win->rank + 1))
            return is_dead;
        cpu_relax();
        if (spins == SPINS_PER_YIELD) {
            sched_yield();
            engine_poll();
        }
    }
}

/* True if the spin lock was taken over from a rank that has died. */
static inline bool spin_lock(const struct win *win, _Atomic int32_t *word)
{
    return !atomic_compare_exchange_strong(word, &(int32_t){0}, win->rank + 1) && spin_until_free(win, word);
}

struct accumulate_lock *accumulate_lock_acquire(struct win *win, int rank)
{
    struct accumulate_lock *lock = &lock_of(win, rank)->accumulate_lock;
    spin_lock(win, &lock->holder);
    return lock;
}

static struct lock_queue *begin_edit(const struct win *win, int rank)
{
    if (unlikely(spin_lock(win, &lock_of(win, rank)->editor)))
        lock_queue_rebuild(queue_of(win, rank), win->size);
    return queue_of(win, rank);
}

/* Grants every request that can be granted. Each new holder is woken outside the spin lock, since it may take
 * this rank's CPU. */
static void end_edit(const struct win *win, int rank)
{
    for (struct lock_queue *queue = queue_of(win, rank);; begin_edit(win, rank)) {
        int granted = lock_queue_grant(queue, win->size);
        bool is_last = granted < 0 || !queue->first_waiter;
        atomic_store_explicit(&lock_of(win, rank)->editor, 0, memory_order_release);
        if (granted >= 0 && granted != win->rank) {
            /* Orders the grant before the load of whether its rank sleeps. */
            full_fence();
            node_wake(group_process(win->comm->group, granted));
        }
        if (is_last)
            return;
    }
}

/* Both kinds of window */

static void drop_dead(const struct win *win, struct lock_queue *queue)
{
    for (int rank = 0; rank < win->size; rank++)
        if (window_loss_of(win, rank))
            lock_queue_drop(queue, rank);
}

static int change_request(struct win *win, int rank, enum lock_state state)
{
    if (win->has_rdma_atomics)
        return rdma_lock_change(win, rank, state);
    if (!win->is_direct)
        return window_send_packet(win, rank, RMA_PACKET_LOCK, &(int32_t){state}, sizeof(int32_t));
    lock_queue_change(begin_edit(win, rank), win->rank, state);
    end_edit(win, rank);
    return MPI_SUCCESS;
}

static int request_lock(struct win *win, int rank)
{
    struct target *target = &win->targets[rank];
    if (target->grant != GRANT_NOT_ASKED)
        return MPI_SUCCESS;
    int error = win->is_direct ? MPI_SUCCESS : window_check_alive(win, rank);
    if (error)
        return error;
    target->grant = GRANT_PENDING;
    error = change_request(win, rank,
                           target->lock == LOCK_EXCLUSIVE ? LOCK_AWAITS_EXCLUSIVE : LOCK_AWAITS_SHARED);
    if (error)
        target->grant = GRANT_NOT_ASKED;
    return error;
}

static bool is_granted(const struct win *win, int rank)
{
    if (win->is_direct)
        return lock_queue_state(queue_of(win, rank), win->rank) >= LOCK_HOLDS_SHARED;
    return win->targets[rank].grant == GRANT_RECEIVED;
}

static bool is_granted_or_overdue(const struct win *win, int rank, uint64_t deadline)
{
    return is_granted(win, rank) || clock_now() >= (int64_t)deadline;
}

static bool is_granted_or_any_died(const struct win *win, int rank, uint64_t known_losses)
{
    return is_granted(win, rank) || lost_peer_count != (int)known_losses;
}

bool lock_is_slow(struct win *win, int rank)
{
    if (request_lock(win, rank) || is_granted(win, rank))
        return false;
    int64_t deadline = clock_now() + OVERDUE_AFTER;
    return window_await_until(win, rank, is_granted_or_overdue, deadline, purpose) == MPI_SUCCESS &&
           !is_granted(win, rank);
}

/* In a direct window, the waiting ranks remove the dead ones from the queue. */
static int await_grant(struct win *win, int rank)
{
    int error = MPI_SUCCESS;
    if (win->targets[rank].lock == LOCK_SHARED && lock_is_slow(win, rank))
        error = change_request(win, rank, LOCK_AWAITS_SHARED_OVERDUE);
    while (!error && !is_granted(win, rank)) {
        int known_losses = lost_peer_count;
        if (win->is_direct && known_losses > 0) {
            drop_dead(win, begin_edit(win, rank));
            end_edit(win, rank);
        }
        error = window_await(win, rank, is_granted_or_any_died, known_losses, purpose);
        if (!error && !is_granted(win, rank))
            error = window_check_alive(win, rank);
    }
    return error;
}

void lock_handle_grant(struct win *win, int rank, int32_t dead_writer)
{
    struct target *target = &win->targets[rank];
    if (target->grant == GRANT_PENDING)
        target->grant = GRANT_RECEIVED;
    target->dead_writer = dead_writer;
}

int lock_acquire(struct win *win, int rank)
{
    struct target *target = &win->targets[rank];
    int error = request_lock(win, rank);
    if (!error && !is_granted(win, rank))
        error = await_grant(win, rank);
    target->is_open = !error;
    if (!error && win->is_direct) {
        queue_of(win, rank)->requests[win->rank].may_be_in_use = true;
        lock_handle_grant(win, rank, queue_of(win, rank)->dead_writer);
    }
    if (error || likely(!target->dead_writer))
        return error;
    return fail(MPIX_ERR_PROC_FAILED,
                "rank %d died with the exclusive lock on rank %d of the window, whose data may be half "
                "written; this process has the lock now",
                target->dead_writer - 1, rank);
}

int lock_withdraw(struct win *win, int rank)
{
    struct target *target = &win->targets[rank];
    /* By RDMA only a holder can leave. A request is still pending here only after its connection has failed.
     */
    bool was_requested =
        win->has_rdma_atomics ? target->grant == GRANT_RECEIVED : target->grant != GRANT_NOT_ASKED;
    target->grant = GRANT_NOT_ASKED;
    target->is_open = false;
    return was_requested ? change_request(win, rank, LOCK_UNUSED) : MPI_SUCCESS;
}

int lock_release(struct win *win, int rank)
{
    win->targets[rank].lock = LOCK_NONE;
    return lock_withdraw(win, rank);
}

/* The owner's side */

static void send_grants(struct win *win)
{
    struct lock_queue *queue = win->lock_queue;
    for (int rank; (rank = lock_queue_grant(queue, win->size)) >= 0;) {
        queue->requests[rank].may_be_in_use = true;
        int error =
            window_send_packet(win, rank, RMA_PACKET_GRANT, &queue->dead_writer, sizeof queue->dead_writer);
        window_check_reply(win, rank, error);
    }
}

/* A request may arrive after its sender's death is known. */
void lock_handle_change(struct win *win, int origin, enum lock_state state)
{
    if (state == LOCK_UNUSED || !window_loss_of(win, origin))
        lock_queue_change(win->lock_queue, origin, state);
    send_grants(win);
}

void lock_handle_losses(struct win *win)
{
    drop_dead(win, win->lock_queue);
    send_grants(win);
}
