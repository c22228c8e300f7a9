/* Blocking: spin, then yield, then sleep. Of the threads that wait, one polls for all and the others park. */
#include <sched.h>

#include "base/library_lock.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "engine/counters.h"
#include "engine/peer.h"
#include "engine/progress.h"
#include "net/net.h"
#include "node/core_balancing.h"
#include "node/doorbell.h"
#include "node/watch.h"
#include "os/futex.h"

enum { SPINS_BETWEEN_CLOCK_READS = 64, SPINS_OF_A_SYSTEM_CALL = 8 };
enum { YIELDS_BEFORE_PARKING = 32, YIELD_PENALTY = 4 };
enum { NOT_PARKED, PARKED_YIELDING, PARKED_ASLEEP };

/* After this a spinning rank offers its core, in case the rank that it waits for is queued behind it. */
#define TIME_BEFORE_YIELDING (10 * MICROSECOND)
#define COSTLY_YIELD (1000 * MICROSECOND)
#define LONGEST_WITHOUT_YIELDS (100 * MILLISECOND)

static struct {
    struct list all;
    const struct caller *poller; /* identifies the thread */
    const struct wait *sleeper;
    int64_t yields_resume;
} waits;

int outside_events;

/* How long a wait has gone without anything happening. */
struct idleness {
    unsigned spins;
    int64_t since;
};

static void unpark(struct wait *wait)
{
    if (atomic_exchange(&wait->is_parked, NOT_PARKED) == PARKED_ASLEEP)
        futex_wake(&wait->is_parked);
}

/* Wakes each thread whose wait is over, and one to poll if nobody does or is about to. */
static void wake_waiters(void)
{
    struct wait *successor = NULL;
    bool is_anyone_coming = waits.poller;
    for (struct link *link = waits.all.first; link; link = link->next) {
        struct wait *wait = CONTAINER_OF(link, struct wait, link);
        if (atomic_load_explicit(&wait->is_parked, memory_order_relaxed) != NOT_PARKED && wait->is_over(wait))
            unpark(wait);
        if (atomic_load_explicit(&wait->is_parked, memory_order_relaxed) == NOT_PARKED)
            is_anyone_coming = true;
        else
            successor = wait;
    }
    if (successor && !is_anyone_coming)
        unpark(successor);
    if (waits.sleeper && (progress.has_changed || waits.sleeper->is_over(waits.sleeper)))
        doorbell_wake_self();
}

static void park(struct wait *wait)
{
    if (wait->give_up) {
        wait->give_up(wait);
        return;
    }
    atomic_store(&wait->is_parked, PARKED_YIELDING);
    struct caller outer = callback_begin();
    for (int turn = 0; turn < YIELDS_BEFORE_PARKING && atomic_load(&wait->is_parked) != NOT_PARKED; turn++)
        sched_yield();
    uint32_t expected = PARKED_YIELDING;
    atomic_compare_exchange_strong(&wait->is_parked, &expected, PARKED_ASLEEP);
    while (atomic_load(&wait->is_parked) != NOT_PARKED)
        futex_wait(&wait->is_parked, PARKED_ASLEEP, FOREVER);
    callback_end(outer);
}

/* A thread without the lock stays marked as inside the library; a thread that waits for the mark wakes it. */
static void sleep_unlocked(int64_t timeout)
{
    if (!caller.holds_lock) {
        transports_sleep(timeout);
        return;
    }
    struct caller outer = callback_begin();
    transports_sleep(timeout);
    callback_end(outer);
}

static int64_t time_left(const struct wait *wait)
{
    return wait->deadline ? maximum(wait->deadline - clock_now(), 0) : FOREVER;
}

/* The thread that polls keeps the deadlines of the parked ones too. */
static int64_t time_to_first_deadline(const struct wait *own)
{
    int64_t limit = time_left(own);
    for (const struct link *link = waits.all.first; link; link = link->next)
        limit = earlier(limit, time_left(CONTAINER_OF(link, struct wait, link)));
    return limit;
}

/* False if the last look found something to do. Giving up the lock checks the parked threads' waits. */
static bool sleep_once(struct wait *wait)
{
    int64_t limit =
        engine_callbacks.long_waits ? engine_callbacks.long_waits->before_sleep(wait, &waits.all) : FOREVER;
    if (engine_callbacks.all_waits)
        limit = earlier(limit, engine_callbacks.all_waits->before_sleep(wait));
    int64_t timeout = earlier(transports_prepare_sleep(), earlier(limit, time_to_first_deadline(wait)));
    bool is_idle = !engine_progress() && !wait->is_over(wait);
    if (is_idle) {
        counters.sleeps++;
        progress.has_changed = false;
        waits.sleeper = wait;
        sleep_unlocked(timeout);
        waits.sleeper = NULL;
        progress_poll_watches_soon();
    }
    transports_wake_up();
    return is_idle;
}

/* A yield may hand the core to a program that keeps it for a whole time slice, whatever arrives meanwhile. A
 * sleeper gets it back when it is woken, so after such a yield, waits sleep instead for a while. */
static void yield_and_measure(int64_t before)
{
    balancing_spread(before);
    engine_yield();
    int64_t after = clock_now();
    if (after - before > COSTLY_YIELD)
        waits.yields_resume = after + minimum(YIELD_PENALTY * (after - before), LONGEST_WITHOUT_YIELDS);
}

/* What other ranks have waiting on the network cannot be seen from here. */
static bool may_hold_up_others(void)
{
    return watch_is_any() || balancing_is_core_wanted();
}

static NEVER_INLINE void back_off(struct wait *wait, struct idleness *idleness)
{
    int64_t now = clock_now();
    if (!idleness->since)
        idleness->since = now;
    int64_t elapsed = now - idleness->since;
    bool wants_to_yield = elapsed >= TIME_BEFORE_YIELDING || (boot.is_oversubscribed && may_hold_up_others());
    if (elapsed < settings.spin_time * MICROSECOND && !(wants_to_yield && now < waits.yields_resume)) {
        if (wants_to_yield)
            yield_and_measure(now);
    } else if (wait->give_up) {
        wait->give_up(wait);
    } else if (sleep_once(wait)) {
        /* Unless it was woken for a reason, it goes straight back to sleep. */
        idleness->spins = SPINS_BETWEEN_CLOCK_READS - 1;
    } else {
        *idleness = (struct idleness){0};
    }
}

/* A poll that looks at the network makes a system call, and so counts for several. */
static bool is_time_to_back_off(struct idleness *idleness)
{
    idleness->spins += watch_is_any() ? SPINS_OF_A_SYSTEM_CALL : 1;
    if (idleness->spins < SPINS_BETWEEN_CLOCK_READS)
        return false;
    idleness->spins = 0;
    return true;
}

static ALWAYS_INLINE void poll_until_over(struct wait *wait, bool is_among_threads)
{
    struct idleness idleness = {0};
    for (;;) {
        bool has_progressed = engine_progress();
        if (wait->is_over(wait))
            return;
        if (is_among_threads) {
            if (waits.all.first != waits.all.last)
                wake_waiters();
            library_share_lock();
        } else if (unlikely(atomic_load_explicit(&library.is_threaded, memory_order_relaxed))) {
            return;
        }
        if (has_progressed)
            idleness = (struct idleness){0};
        else if (boot.is_oversubscribed || is_time_to_back_off(&idleness))
            back_off(wait, &idleness);
        else
            cpu_relax();
    }
}

/* A callback that the poller runs may wait in its turn, and then polls in its place. */
static NEVER_INLINE void wait_among_threads(struct wait *wait)
{
    atomic_store_explicit(&wait->is_parked, NOT_PARKED, memory_order_relaxed);
    wait->began = engine_callbacks.all_waits ? clock_now() : 0;
    list_append(&waits.all, &wait->link);
    library_callbacks.before_unlock = wake_waiters;
    if (wait->deadline)
        engine_mark_changed();
    while (waits.poller && waits.poller != &caller && !wait->is_over(wait))
        park(wait);
    if (!wait->is_over(wait)) {
        const struct caller *outer = waits.poller;
        waits.poller = &caller;
        poll_until_over(wait, true);
        waits.poller = outer;
    }
    list_remove(&waits.all, &wait->link);
    if (!waits.all.first)
        library_callbacks.before_unlock = NULL;
    if (engine_callbacks.all_waits && wait->began)
        engine_callbacks.all_waits->after_wait(wait);
}

void engine_wait(struct wait *wait)
{
    if (wait->is_over(wait))
        return;
    wait->function = caller.function;
    doorbell_set_waiting(true);
    if (!caller.holds_lock)
        poll_until_over(wait, false);
    if (library_lock_if_threaded())
        wait_among_threads(wait);
    doorbell_set_waiting(waits.poller);
    if (unlikely(wait->seen_since))
        engine_callbacks.long_waits->after_wait();
}

static bool is_flushed(const struct wait *wait)
{
    const bool *is_last = wait->subject;
    for (const struct link *link = sending_peers.first; link; link = link->next)
        if (!transports_has_left(CONTAINER_OF(link, struct peer, sending_link)))
            return false;
    return net_is_flushed(*is_last);
}

static void flush(bool is_last)
{
    engine_wait(
        &(struct wait){.is_over = is_flushed, .subject = &is_last, .purpose = "for its messages to leave"});
}

void engine_flush(void)
{
    flush(false);
}

void engine_flush_for_exit(void)
{
    flush(true);
}
