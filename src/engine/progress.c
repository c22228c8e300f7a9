/* One pass over everything that can move without blocking. */
#include <sched.h>

#include "base/library_lock.h"
#include "boot/boot.h"
#include "engine/peer.h"
#include "engine/progress.h"
#include "engine/receive_fast_path.h"
#include "node/watch.h"
#include "os/clock.h"

enum { POLLS_BETWEEN_CLOCK_READS = 32, IDLE_TESTS_BEFORE_YIELD = 1024 };

#define WATCH_INTERVAL (20 * MICROSECOND)

struct progress progress;

/* A pass over the tasks that is under way. Steps run callbacks, so there can be several. */
struct pass {
    struct link link;
    struct task *current; /* NULL once it has stopped */
    struct link *next;
};

static struct list passes;

void engine_mark_changed(void)
{
    progress.has_changed = true;
}

void task_start(struct task *task)
{
    task->is_stepping = false;
    list_append(&progress.tasks, &task->link);
    engine_mark_changed();
}

void task_stop(struct task *task)
{
    for (struct link *link = passes.first; link; link = link->next) {
        struct pass *pass = (struct pass *)link;
        if (pass->current == task)
            pass->current = NULL;
        if (pass->next == &task->link)
            pass->next = task->link.next;
    }
    task->is_stepping = false;
    list_remove(&progress.tasks, &task->link);
}

static bool step_tasks(void)
{
    bool has_progressed = false;
    struct pass pass = {.next = progress.tasks.first};
    list_append(&passes, &pass.link);
    while (pass.next) {
        struct task *task = CONTAINER_OF(pass.next, struct task, link);
        pass.next = pass.next->next;
        if (task->is_stepping)
            continue;
        pass.current = task;
        task->is_stepping = true;
        has_progressed |= task->step(task);
        if (pass.current)
            pass.current->is_stepping = false;
        pass.current = NULL;
    }
    list_remove(&passes, &pass.link);
    return has_progressed;
}

static bool poll_watches_if_due(void)
{
    progress.polls_until_clock_read = POLLS_BETWEEN_CLOCK_READS;
    int64_t now = clock_now();
    if (now < progress.watches_due)
        return false;
    progress.watches_due = now + WATCH_INTERVAL;
    return watch_poll();
}

static ALWAYS_INLINE bool poll_transports(void)
{
    progress.is_polling = true;
    bool has_progressed = transports_poll();
    if (unlikely(watch_is_any()) && --progress.polls_until_clock_read <= 0)
        has_progressed |= poll_watches_if_due();
    if (unlikely(sending_peers.first))
        has_progressed |= send_queues_push();
    progress.is_polling = false;
    return has_progressed;
}

bool engine_progress(void)
{
    progress.narrow_polls = 0;
    bool has_progressed = poll_transports();
    if (progress.tasks.first)
        has_progressed |= step_tasks();
    progress.has_changed |= has_progressed;
    return has_progressed;
}

bool engine_poll_for(const struct request *receive)
{
    const struct peer *peer = receive->entry.source < 0 ? NULL : receive->comm->peers[receive->entry.source];
    if (!progress_may_poll_only(peer))
        return false;
    bool (*poll)(void) = peer->transport->poll;
    bool has_progressed = false;
    progress.is_polling = true;
    for (int spin = 0; spin < FAST_PATH_SPINS && receive->state == REQUEST_POSTED; spin++)
        has_progressed |= poll();
    progress.is_polling = false;
    progress.has_changed |= has_progressed;
    return receive->state == REQUEST_COMPLETE;
}

bool engine_poll(void)
{
    if (progress.is_polling)
        return false;
    progress.polls_until_clock_read = 0;
    bool has_progressed = poll_transports();
    progress.has_changed |= has_progressed;
    return has_progressed;
}

/* A poll takes at least one packet from each ring. The limit keeps a flood from holding the caller. */
void engine_drain(void)
{
    enum { MOST_PACKETS_IN_A_RING = 256 };
    for (int polls = 0; polls < MOST_PACKETS_IN_A_RING && engine_poll(); polls++)
        continue;
}

void engine_yield(void)
{
    struct caller outer = callback_begin();
    sched_yield();
    callback_end(outer);
}

/* Even a host that is not oversubscribed may have put two ranks, or two threads, on one core. */
void engine_test(void)
{
    static unsigned idle_tests;
    if (caller.holds_lock)
        library_share_lock();
    progress.polls_until_clock_read = 0;
    if (engine_progress())
        idle_tests = 0;
    else if (boot.is_oversubscribed || ++idle_tests % IDLE_TESTS_BEFORE_YIELD == 0)
        engine_yield();
}
