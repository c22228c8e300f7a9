#include "inspect/deadlock/detector.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/library_lock.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "boot/control_socket.h"
#include "boot/spawn_request.h"
#include "engine/counters.h"
#include "inspect/deadlock/collective_mismatch.h"
#include "inspect/deadlock/probe.h"
#include "inspect/deadlock/wait_report.h"
#include "inspect/debug_info.h"
#include "inspect/source_location.h"
#include "node/node_memory.h"
#include "os/clock.h"

#define TICK (500 * MILLISECOND)

static struct {
    int64_t last_tick;
    uint64_t thread_wakeups; /* waits that ended, plus ticks in which other threads ran */
    uint64_t activity;       /* at the last tick */
    uint64_t moves;          /* at the last search for mismatched collectives */
    enum deadlock_action action;
    bool is_reported; /* mpiexec's latest report says that this process waits */
    struct probe probe;
    bool is_in_grace_period;
    bool owes_answer;
    int quiet_ticks; /* in a row, for a singleton without mpiexec */
    bool has_warned;
} detector;

/* The threads of this process that are blocked. */
struct blocked_threads {
    const struct wait *first; /* a wait of the program's, the sleeper's own if possible */
    int count;
    bool is_open_ended; /* something outside MPI may end one of the waits */
    bool is_ending;     /* one of the waits is already over */
};

static void add_wait(struct blocked_threads *blocked, struct wait *wait, int64_t now)
{
    blocked->count++;
    blocked->is_ending |= wait->is_over(wait);
    if (!wait->seen_since)
        wait->seen_since = now;
    if (wait->is_background)
        return;
    blocked->is_open_ended |= !wait->request && !wait->envelope;
    if (!blocked->first)
        blocked->first = wait;
}

static struct blocked_threads find_blocked_threads(struct wait *sleeper, const struct list *all, int64_t now)
{
    struct blocked_threads blocked = {0};
    add_wait(&blocked, sleeper, now);
    for (struct link *link = all->first; link; link = link->next) {
        struct wait *wait = CONTAINER_OF(link, struct wait, link);
        if (atomic_load(&wait->is_parked))
            add_wait(&blocked, wait, now);
    }
    return blocked;
}

/* A thread can unwind only its own stack. The last result is cached, since reading debug information is
 * slow. */
static const char *location_of(const struct wait *wait)
{
    static const void *known;
    static char text[LOCATION_LIMIT];
    const void *address = atomic_load(&wait->is_parked) ? NULL : location_of_call();
    if (address != known) {
        location_describe(address, text);
        debug_info_close();
    }
    known = address;
    return text;
}

/* The caller frees the text. NULL if memory ran out. */
static char *wait_report_of(const struct wait *wait, const struct list *all)
{
    char *bytes = NULL;
    size_t length;
    FILE *text = open_memstream(&bytes, &length);
    if (!text)
        return NULL;
    wait_report_write(text, wait, all);
    fclose(text);
    return bytes;
}

/* What the program printed may explain the deadlock, and would be lost if the job were ended now. */
static void flush_output(void)
{
    if (ftrylockfile(stdout) == 0) {
        fflush(stdout);
        funlockfile(stdout);
    }
}

/* A NULL `wait` reports that the process no longer waits. A broken control socket is reported elsewhere. */
static void send_wait_state(const struct wait *wait, const char *location, const char *wait_report)
{
    struct writer balances = {0};
    for (const struct link *link = jobs.first; link; link = link->next) {
        const struct job *job = CONTAINER_OF(link, struct job, link);
        put_raw(&balances, &job->id, sizeof job->id);
        put_wide(&balances, deadlock_probe_balance(job));
    }
    struct writer message = control_socket_message(CONTROL_WAIT_STATE);
    put_number(&message, detector.probe.wave);
    put_number(&message, detector.action);
    put_wide(&message, detector.activity);
    put_wide(&message, wait ? clock_now() - wait->seen_since : 0);
    put_number(&message, boot.job->size == 1);
    put_bytes(&message, balances.bytes, balances.length);
    put_text(&message, wait ? wait->function : NULL);
    put_text(&message, location);
    put_text(&message, wait_report);
    message.failed |= balances.failed;
    free(balances.bytes);
    control_socket_send(&message);
    detector.is_reported = wait;
}

static void report(const struct wait *wait, const struct list *all)
{
    bool is_described = detector.owes_answer && detector.probe.request != PROBE_COUNT;
    char *wait_report = is_described ? wait_report_of(wait, all) : NULL;
    if (is_described)
        flush_output();
    send_wait_state(wait, is_described ? location_of(wait) : NULL, wait_report);
    detector.owes_answer = false;
    free(wait_report);
}

static void print_deadlock(const struct wait *wait, const struct list *all)
{
    char *wait_report = wait_report_of(wait, all);
    const char *location = location_of(wait);
    flush_output();
    error_print("%s", deadlock_action_message(detector.action));
    /* Not fprintf, which takes 10 KiB of stack for an unbuffered stream. */
    const char *words[] = {"  in ", wait->function, *location ? " at " : "", location, "\n"};
    for (size_t index = 0; index < LENGTH_OF(words); index++)
        fputs(words[index], stderr);
    for (const char *next = wait_report; next && *next; next++) {
        if (next == wait_report || next[-1] == '\n')
            fputs("    ", stderr);
        if (*next != WAIT_REPORT_RANK_MARK)
            fputc(*next, stderr);
    }
    free(wait_report);
}

static void detect_in_singleton(const struct wait *wait, const struct list *all, bool has_changed)
{
    bool is_alone = boot.job->size == 1 && jobs.first == jobs.last;
    bool is_blocked = is_alone && !has_changed && detector.action != DEADLOCK_ACTION_UNKNOWN &&
                      deadlock_probe_balance(boot.job) == 0;
    detector.quiet_ticks = is_blocked ? detector.quiet_ticks + 1 : 0;
    if (detector.quiet_ticks < deadlock_action_waves(detector.action) ||
        (detector.has_warned && detector.action != DEADLOCK_ACTION_ABORT))
        return;
    print_deadlock(wait, all);
    detector.has_warned = true;
    if (detector.action == DEADLOCK_ACTION_ABORT)
        boot_abort(1, NULL);
}

/* The search visits all requests, so it runs once for each wait, and again only if messages have moved. */
static void look_for_mismatches(void)
{
    uint64_t moves = detector.thread_wakeups + counters.messages_sent + counters.messages_received + 1;
    mismatch_answer();
    if (moves != detector.moves)
        mismatch_query();
    detector.moves = moves;
}

/* The children are ended first, so that they don't report the loss of this process. */
static _Noreturn void quit(void)
{
    spawn_finish();
    _exit(1);
}

/* The probe is read first, since the answer must describe a state that is later than the probe. */
static void tick(struct wait *sleeper, const struct list *all, int64_t now)
{
    detector.owes_answer |= control_socket_descriptor >= 0 && control_socket_take_probe(&detector.probe);
    if (detector.owes_answer && detector.probe.request == PROBE_QUIT)
        quit();
    /* A pass that made progress may have left work for the next, so the process is not blocked yet. */
    if (engine_progress())
        return;
    struct blocked_threads blocked = find_blocked_threads(sleeper, all, now);
    if (blocked.is_ending || !blocked.first || now - blocked.first->seen_since < TICK)
        return;
    look_for_mismatches();
    bool have_others_run = false;
    detector.is_in_grace_period |= detector.probe.request == PROBE_IN_GRACE_PERIOD;
    bool may_be_saving = detector.is_in_grace_period && deadlock_probe_has_helpers(blocked.count);
    enum deadlock_action action = blocked.is_open_ended || may_be_saving
                                      ? DEADLOCK_ACTION_UNKNOWN
                                      : deadlock_probe_action(blocked.count, &have_others_run);
    detector.thread_wakeups += have_others_run;
    uint64_t activity = detector.thread_wakeups + deadlock_probe_packets();
    bool has_changed = activity != detector.activity || action != detector.action;
    detector.activity = activity;
    detector.action = action;
    if (control_socket_descriptor < 0)
        detect_in_singleton(blocked.first, all, has_changed);
    else if (has_changed || detector.owes_answer || !detector.is_reported)
        report(blocked.first, all);
}

static int64_t before_sleep(struct wait *sleeper, const struct list *all)
{
    int64_t now = clock_now();
    if (!sleeper->seen_since)
        sleeper->seen_since = now;
    int64_t due = maximum(sleeper->seen_since, detector.last_tick) + TICK;
    if (now < due)
        return due - now;
    detector.last_tick = now;
    tick(sleeper, all, now);
    return TICK;
}

static void after_wait(void)
{
    detector.thread_wakeups++;
    if (detector.is_reported && control_socket_descriptor >= 0)
        send_wait_state(NULL, NULL, NULL);
}

/* Sends the addresses from which the agent reads the state of a process that is not waiting and cannot
 * answer. */
static int send_state_addresses(void)
{
    struct writer message = control_socket_message(CONTROL_SAMPLE_ADDRESSES);
    const void *addresses[VITALS] = {[SAMPLE_FUNCTION] = &caller.function,
                                     [SAMPLE_IS_WAITING] = &node_memory.own->is_waiting,
                                     [SAMPLE_SENT] = &counters.messages_sent,
                                     [SAMPLE_RECEIVED] = &counters.messages_received};
    for (int vital = 0; vital < VITALS; vital++)
        put_wide(&message, (uintptr_t)addresses[vital]);
    return control_socket_send(&message);
}

/* DUNLIN_WAKEUPS=strict forbids timed wake-ups, which the detector needs. */
int deadlock_detector_start(void)
{
    static const struct wait_observer observer = {before_sleep, after_wait};
    mismatch_prepare();
    if (settings.wakeups != WAKEUPS_STRICT)
        engine_callbacks.long_waits = &observer;
    return control_socket_descriptor >= 0 ? send_state_addresses() : MPI_SUCCESS;
}

/* Ranks that go on without this one need its final packet counts for their balance. */
void deadlock_detector_finish(void)
{
    mismatch_finish();
    if (control_socket_descriptor >= 0)
        send_wait_state(NULL, NULL, NULL);
}
