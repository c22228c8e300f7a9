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
    uint64_t thread_wakeups; /* of waits that ended, and of other threads */
    uint64_t activity;       /* at the last tick */
    uint64_t moves;          /* when collectives were last asked about */
    enum deadlock_action deadlock_action;
    bool is_reported; /* mpiexec takes this process to be waiting */
    struct probe probe;
    bool owes_answer;
    int quiet_ticks; /* for a process that is its own judge */
    bool has_warned;
} deadlock_detector;

/* The threads of this process that are blocked. */
struct blockage {
    const struct wait *first; /* of the program's; the sleeper's own if it is one */
    int count;
    bool is_open_ended;
    bool is_ending;
};

static void add_wait(struct blockage *blockage, struct wait *wait, int64_t now)
{
    blockage->count++;
    blockage->is_ending |= wait->is_over(wait);
    if (!wait->seen_since)
        wait->seen_since = now;
    if (wait->is_background)
        return;
    blockage->is_open_ended |= !wait->request && !wait->envelope;
    if (!blockage->first)
        blockage->first = wait;
}

static struct blockage find_blockage(struct wait *sleeper, const struct list *all, int64_t now)
{
    struct blockage blockage = {0};
    add_wait(&blockage, sleeper, now);
    for (struct link *link = all->first; link; link = link->next) {
        struct wait *wait = CONTAINER_OF(link, struct wait, link);
        if (atomic_load(&wait->is_parked))
            add_wait(&blockage, wait, now);
    }
    return blockage;
}

/* Only the thread in the call can unwind to it. The last answer is kept, since large programs take long. */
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

/* From malloc, or NULL. */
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

/* What the program printed may tell how it got here, and would be lost if the job were ended now. */
static void flush_output(void)
{
    if (ftrylockfile(stdout) == 0) {
        fflush(stdout);
        funlockfile(stdout);
    }
}

/* Without a wait it says that there is none. A broken line is left for others to report. */
static void send_note(const struct wait *wait, const char *location, const char *wait_report)
{
    struct writer balances = {0};
    for (const struct link *link = jobs.first; link; link = link->next) {
        const struct job *job = CONTAINER_OF(link, struct job, link);
        put_raw(&balances, &job->id, sizeof job->id);
        put_wide(&balances, deadlock_probe_balance(job));
    }
    struct writer note = control_socket_message(CONTROL_NOTE);
    put_number(&note, deadlock_detector.probe.wave);
    put_number(&note, deadlock_detector.deadlock_action);
    put_wide(&note, deadlock_detector.activity);
    put_wide(&note, wait ? clock_now() - wait->seen_since : 0);
    put_number(&note, boot.job->size == 1);
    put_bytes(&note, balances.bytes, balances.length);
    put_text(&note, wait ? wait->function : NULL);
    put_text(&note, location);
    put_text(&note, wait_report);
    note.failed |= balances.failed;
    free(balances.bytes);
    control_socket_send(&note);
    deadlock_detector.is_reported = wait;
}

static void report(const struct wait *wait, const struct list *all)
{
    bool is_described = deadlock_detector.owes_answer && deadlock_detector.probe.request == PROBE_DESCRIBE;
    char *wait_report = is_described ? wait_report_of(wait, all) : NULL;
    if (is_described)
        flush_output();
    send_note(wait, is_described ? location_of(wait) : NULL, wait_report);
    deadlock_detector.owes_answer = false;
    free(wait_report);
}

static void print_verdict(const struct wait *wait, const struct list *all)
{
    char *wait_report = wait_report_of(wait, all);
    const char *location = location_of(wait);
    flush_output();
    error_print("%s", deadlock_action_verdict(deadlock_detector.deadlock_action));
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

static void judge_alone(const struct wait *wait, const struct list *all, bool has_changed)
{
    bool is_alone = boot.job->size == 1 && jobs.first == jobs.last;
    bool stands_still = is_alone && !has_changed &&
                        deadlock_detector.deadlock_action != DEADLOCK_ACTION_UNKNOWN &&
                        deadlock_probe_balance(boot.job) == 0;
    deadlock_detector.quiet_ticks = stands_still ? deadlock_detector.quiet_ticks + 1 : 0;
    if (deadlock_detector.quiet_ticks < deadlock_action_waves(deadlock_detector.deadlock_action) ||
        (deadlock_detector.has_warned && deadlock_detector.deadlock_action != DEADLOCK_ACTION_ABORT))
        return;
    print_verdict(wait, all);
    deadlock_detector.has_warned = true;
    if (deadlock_detector.deadlock_action == DEADLOCK_ACTION_ABORT)
        boot_abort(1, NULL);
}

/* Asking goes through all requests, so it is done once for each wait, and again only if messages have moved.
 */
static void look_for_mismatches(void)
{
    uint64_t moves =
        deadlock_detector.thread_wakeups + counters.messages_sent + counters.messages_received + 1;
    mismatch_answer();
    if (moves != deadlock_detector.moves)
        mismatch_ask();
    deadlock_detector.moves = moves;
}

/* The children are ended first, so that they don't report the loss of this process. */
static _Noreturn void quit(void)
{
    spawn_finish();
    _exit(1);
}

/* An answer must come from a look that was taken after the probe was read. */
static void tick(struct wait *sleeper, const struct list *all, int64_t now)
{
    deadlock_detector.owes_answer |=
        control_socket_descriptor >= 0 && control_socket_take_probe(&deadlock_detector.probe);
    if (deadlock_detector.owes_answer && deadlock_detector.probe.request == PROBE_QUIT)
        quit();
    /* What one pass does may give the next one work. */
    if (engine_progress())
        return;
    struct blockage blockage = find_blockage(sleeper, all, now);
    if (blockage.is_ending || !blockage.first || now - blockage.first->seen_since < TICK)
        return;
    look_for_mismatches();
    bool have_others_run = false;
    enum deadlock_action deadlock_action =
        blockage.is_open_ended ? DEADLOCK_ACTION_UNKNOWN
                               : deadlock_probe_deadlock_action(blockage.count, &have_others_run);
    deadlock_detector.thread_wakeups += have_others_run;
    uint64_t activity = deadlock_detector.thread_wakeups + deadlock_probe_packets();
    bool has_changed =
        activity != deadlock_detector.activity || deadlock_action != deadlock_detector.deadlock_action;
    deadlock_detector.activity = activity;
    deadlock_detector.deadlock_action = deadlock_action;
    if (control_socket_descriptor < 0)
        judge_alone(blockage.first, all, has_changed);
    else if (has_changed || deadlock_detector.owes_answer || !deadlock_detector.is_reported)
        report(blockage.first, all);
}

static int64_t before_sleep(struct wait *sleeper, const struct list *all)
{
    int64_t now = clock_now();
    if (!sleeper->seen_since)
        sleeper->seen_since = now;
    int64_t due = maximum(sleeper->seen_since, deadlock_detector.last_tick) + TICK;
    if (now < due)
        return due - now;
    deadlock_detector.last_tick = now;
    tick(sleeper, all, now);
    return TICK;
}

static void after_wait(void)
{
    deadlock_detector.thread_wakeups++;
    if (deadlock_detector.is_reported && control_socket_descriptor >= 0)
        send_note(NULL, NULL, NULL);
}

/* Tells the agent where it can read what this process is doing while it is too busy to say. */
static int offer_vitals(void)
{
    struct writer message = control_socket_message(CONTROL_VITALS);
    const void *addresses[VITALS] = {[VITAL_FUNCTION] = &caller.function,
                                     [VITAL_IS_WAITING] = &node_memory.own->is_attentive,
                                     [VITAL_SENT] = &counters.messages_sent,
                                     [VITAL_RECEIVED] = &counters.messages_received};
    for (int vital = 0; vital < VITALS; vital++)
        put_wide(&message, (uintptr_t)addresses[vital]);
    return control_socket_send(&message);
}

/* With strict wake-ups nothing may end a sleep but what it waits for. */
int deadlock_detector_start(void)
{
    static const struct wait_observer observer = {before_sleep, after_wait};
    mismatch_prepare();
    if (settings.wakeups != WAKEUPS_STRICT)
        engine_callbacks.long_waits = &observer;
    return control_socket_descriptor >= 0 ? offer_vitals() : MPI_SUCCESS;
}

/* Ranks that go on without this one need its last figures for their balance. */
void deadlock_detector_finish(void)
{
    mismatch_finish();
    if (control_socket_descriptor >= 0)
        send_note(NULL, NULL, NULL);
}
