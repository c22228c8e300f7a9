#include "base/library_lock.h"

#include <sched.h>

#include "api/mpi_types.h"
#include "base/assert.h"
#include "os/futex.h"

enum { UNLOCKED, LOCKED, LOCKED_WITH_SLEEPERS };
enum { SPINS_BEFORE_SLEEP = 200 };

_Thread_local struct caller caller __attribute__((tls_model("initial-exec")));
struct library library;
struct library_callbacks library_callbacks;

static bool try_lock(void)
{
    uint32_t expected = UNLOCKED;
    return atomic_compare_exchange_strong_explicit(&library.lock, &expected, LOCKED, memory_order_acquire,
                                                   memory_order_relaxed);
}

static NEVER_INLINE void contend(void)
{
    atomic_fetch_add_explicit(&library.contenders, 1, memory_order_relaxed);
    bool acquired = false;
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP && !acquired; spin++) {
        cpu_relax();
        acquired = atomic_load_explicit(&library.lock, memory_order_relaxed) == UNLOCKED && try_lock();
    }
    while (!acquired && atomic_exchange(&library.lock, LOCKED_WITH_SLEEPERS) != UNLOCKED)
        futex_wait(&library.lock, LOCKED_WITH_SLEEPERS, FOREVER);
    atomic_fetch_sub_explicit(&library.contenders, 1, memory_order_relaxed);
}

void library_lock(void)
{
    ASSERT(!caller.holds_lock);
    if (unlikely(!try_lock()))
        contend();
    caller.holds_lock = true;
}

void library_unlock(void)
{
    if (library_callbacks.before_unlock)
        library_callbacks.before_unlock();
    caller.holds_lock = false;
    if (atomic_exchange_explicit(&library.lock, UNLOCKED, memory_order_release) == LOCKED_WITH_SLEEPERS)
        futex_wake(&library.lock);
}

int library_enter(const char *function, const void *origin, uintptr_t sent_type, uintptr_t received_type)
{
    library_lock();
    if (unlikely(library_callbacks.screen)) {
        caller.function = function;
        return library_callbacks.screen(function);
    }
    if (likely(!library_callbacks.calls))
        return MPI_SUCCESS;
    caller = (struct caller){.function = function,
                             .holds_lock = true,
                             .origin = origin,
                             .sent_type = sent_type,
                             .received_type = received_type};
    library_callbacks.calls->begin();
    return MPI_SUCCESS;
}

void library_restart_in_child(int (*screen)(const char *function))
{
    library_callbacks = (struct library_callbacks){.screen = screen};
    library.lock = caller.holds_lock ? LOCKED : UNLOCKED;
    library.contenders = 0;
    library_unmark();
    library_set_threaded();
}

void library_leave(const void *made, const void *also_made)
{
    if (unlikely(library_callbacks.calls))
        library_callbacks.calls->end(made, also_made);
    library_unlock();
}

static bool is_contended(void)
{
    return atomic_load_explicit(&library.contenders, memory_order_relaxed) > 0;
}

void library_share_lock(void)
{
    if (!is_contended())
        return;
    library_unlock();
    while (is_contended() && atomic_load_explicit(&library.lock, memory_order_relaxed) == UNLOCKED)
        sched_yield();
    library_lock();
}

struct caller callback_begin(void)
{
    struct caller outer = caller;
    outer.held_mark = atomic_load_explicit(&library.mark, memory_order_relaxed) == (uintptr_t)&caller;
    if (outer.holds_lock)
        library_unlock();
    else if (outer.held_mark)
        library_unmark();
    return outer;
}

void callback_end(struct caller outer)
{
    if (outer.holds_lock)
        library_lock();
    caller = outer;
    if (outer.held_mark) {
        /* Another thread may have set `is_threaded` while there was no mark to wait for. */
        library_mark((uintptr_t)&caller);
        library_lock_if_threaded();
    }
}
