#include "engine/thread_admission.h"

#include "base/library_lock.h"
#include "node/doorbell.h"
#include "os/clock.h"
#include "os/futex.h"

#define CHECK_INTERVAL (100 * MICROSECOND)
#define TIME_FOR_STORES (20 * MILLISECOND)

/* glibc has this since 2.32. The reference is weak, so that one build suits older releases too. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
extern char __libc_single_threaded __attribute__((weak, visibility("default")));

static const struct caller *main_thread;
static bool are_calls_serialized;
static bool do_all_calls_lock;

/* Afterwards a thread has either shown its mark, or will see `is_threaded`. Where a sandbox refuses the call,
 * the pause outlasts a timer interrupt on every busy core, which has the same effect. */
static void fence_all_threads(void)
{
    if (!membarrier_all_threads())
        clock_sleep(TIME_FOR_STORES);
}

/* A marked thread keeps its mark while it sleeps, so that two threads never sleep on one doorbell. */
static void await_marked_call(void)
{
    struct caller outer = callback_begin();
    fence_all_threads();
    while (atomic_load_explicit(&library.mark, memory_order_acquire)) {
        doorbell_wake_self();
        clock_sleep(CHECK_INTERVAL);
    }
    callback_end(outer);
}

void locking_require(void)
{
    library_set_threaded();
    if (library.is_running && !do_all_calls_lock)
        await_marked_call();
    do_all_calls_lock = true;
}

void locking_set_main_thread(bool is_serialized)
{
    main_thread = &caller;
    are_calls_serialized = is_serialized;
}

static bool is_only_thread(void)
{
    return &__libc_single_threaded && __libc_single_threaded;
}

/* Nothing tells which thread will make the next serialized call. */
static bool may_other_thread_call(void)
{
    return are_calls_serialized ? !is_only_thread() : main_thread != &caller;
}

void locking_admit(void)
{
    if (library.is_running && may_other_thread_call())
        locking_require();
}
