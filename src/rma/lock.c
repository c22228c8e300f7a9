#include "rma/lock.h"

#include <sched.h>

#include "transport/shm/shm.h"

enum { WORD_BITS = 64, GUARD_SPINS_PER_YIELD = 100 };

#define WRITER UINT64_C(1)
#define READER (UINT64_C(1) << 32)

/* A ticket lock. Both counters hold writers in their low half and readers in their high half, and may wrap.
 * A writer's turn comes when all earlier claims were released, a reader's when those of writers were. */
struct shared_lock {
    _Alignas(CACHE_LINE) struct guard guard;
    _Alignas(CACHE_LINE) _Atomic uint64_t claims;
    _Atomic uint64_t releases;
    _Atomic uint64_t waiters[]; /* a bit for each rank */
};

static const char purpose[] = "for the lock on a window";

static int64_t lock_bytes(int ranks)
{
    return round_up(offsetof(struct shared_lock, waiters) + round_up(ranks, WORD_BITS) / 8, CACHE_LINE);
}

int64_t lock_table_bytes(int ranks)
{
    return ranks * lock_bytes(ranks);
}

static struct shared_lock *lock_of(const struct win *win, int rank)
{
    return (struct shared_lock *)(win->segment.address + rank * lock_bytes(win->size));
}

static uint64_t weight_of(const struct target *target)
{
    return target->lock == LOCK_EXCLUSIVE ? WRITER : READER;
}

static bool is_turn(const struct win *win, int rank, uint64_t ticket)
{
    uint64_t pending = ticket - atomic_load(&lock_of(win, rank)->releases);
    return (win->targets[rank].lock == LOCK_EXCLUSIVE ? pending : pending % READER) == 0;
}

static int acquire_shared_word(struct win *win, int rank)
{
    struct shared_lock *lock = lock_of(win, rank);
    uint64_t ticket = atomic_fetch_add(&lock->claims, weight_of(&win->targets[rank]));
    if (is_turn(win, rank, ticket))
        return MPI_SUCCESS;
    /* The bit is set before `releases` is read again, and a releaser reads it after writing that. */
    uint64_t bit = UINT64_C(1) << win->rank % WORD_BITS;
    atomic_fetch_or(&lock->waiters[win->rank / WORD_BITS], bit);
    int error = window_await(win, rank, is_turn, ticket, purpose);
    atomic_fetch_and(&lock->waiters[win->rank / WORD_BITS], ~bit);
    return error;
}

static void release_shared_word(struct win *win, int rank)
{
    struct shared_lock *lock = lock_of(win, rank);
    atomic_fetch_add(&lock->releases, weight_of(&win->targets[rank]));
    for (int first = 0; first < win->size; first += WORD_BITS)
        for (uint64_t bits = atomic_load(&lock->waiters[first / WORD_BITS]); bits; bits &= bits - 1)
            shm_wake(group_process(win->comm->group, first + __builtin_ctzll(bits)));
}

static bool is_granted(const struct win *win, int rank, uint64_t unused)
{
    (void)unused;
    return win->targets[rank].claim == CLAIM_GRANTED;
}

static int claim(struct win *win, int rank)
{
    struct target *target = &win->targets[rank];
    enum notice notice = target->lock == LOCK_EXCLUSIVE ? NOTICE_LOCK_EXCLUSIVE : NOTICE_LOCK_SHARED;
    target->claim = CLAIM_PENDING;
    int error = win->is_direct ? acquire_shared_word(win, rank) : window_notify(win, rank, notice, NULL, 0);
    if (error)
        target->claim = CLAIM_NONE;
    else if (win->is_direct)
        target->claim = CLAIM_GRANTED;
    return error;
}

int lock_acquire(struct win *win, int rank)
{
    struct target *target = &win->targets[rank];
    int error = target->claim == CLAIM_NONE ? claim(win, rank) : MPI_SUCCESS;
    if (!error)
        error = window_await(win, rank, is_granted, 0, purpose);
    target->is_open = !error;
    return error;
}

int lock_release(struct win *win, int rank)
{
    struct target *target = &win->targets[rank];
    bool is_held = target->claim == CLAIM_GRANTED;
    if (is_held && win->is_direct)
        release_shared_word(win, rank);
    target->claim = CLAIM_NONE;
    target->lock = LOCK_NONE;
    target->is_open = false;
    return is_held && !win->is_direct ? window_notify(win, rank, NOTICE_UNLOCK, NULL, 0) : MPI_SUCCESS;
}

static void grant_in_order(struct win *win)
{
    while (win->lock_queue.first && win->lock_holders >= 0) {
        struct target *next = CONTAINER_OF(win->lock_queue.first, struct target, queued);
        if (next->wanted_lock == LOCK_EXCLUSIVE && win->lock_holders > 0)
            return;
        win->lock_holders = next->wanted_lock == LOCK_EXCLUSIVE ? -1 : win->lock_holders + 1;
        next->wanted_lock = LOCK_NONE;
        list_remove(&win->lock_queue, &next->queued);
        int rank = (int)(next - win->targets);
        window_check_answer(win, rank, window_notify(win, rank, NOTICE_GRANT, NULL, 0));
    }
}

void lock_serve_request(struct win *win, int origin, enum lock_type type)
{
    struct target *asker = &win->targets[origin];
    if (asker->wanted_lock == LOCK_NONE)
        list_append(&win->lock_queue, &asker->queued);
    asker->wanted_lock = type;
    grant_in_order(win);
}

void lock_serve_release(struct win *win)
{
    win->lock_holders = (int)maximum(win->lock_holders - 1, 0);
    grant_in_order(win);
}

struct guard *guard_acquire(struct win *win, int rank)
{
    struct guard *guard = &lock_of(win, rank)->guard;
    while (atomic_exchange(&guard->is_held, true)) {
        for (int spins = 1; atomic_load_explicit(&guard->is_held, memory_order_relaxed); spins++) {
            cpu_relax();
            if (spins % GUARD_SPINS_PER_YIELD == 0)
                sched_yield();
        }
    }
    return guard;
}
