#include "inspect/profile/profile.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/library_lock.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "boot/control_socket.h"
#include "inspect/awaited_rank.h"
#include "os/clock.h"

enum { TOTAL_SLOTS = 2039 }; /* a prime, and over twice the number of functions */
enum { MESSAGE_GOAL = 32 * KIB, NAME_LIMIT = 128 };

#define REPORT_INTERVAL (100 * MILLISECOND)
#define LONGEST_GAP_IN_POLLING (20 * MICROSECOND)

struct total {
    const char *function;
    int64_t calls;
    int64_t time;
    int64_t waited;
};

struct call_span {
    const char *function;
    int thread;
    int64_t began;
    int64_t ended;
    int64_t calls;
    int awaited;
    char comm[NAME_LIMIT];
};

/* Totals and waits are those since the last report. */
static struct {
    struct total *totals; /* by the address of the function's name; NULL unless the profile has started */
    int64_t *waited_for;  /* by rank */
    struct writer message;
    struct call_span held; /* the latest span, unsent since the next call may extend it */
    bool lists_spans;
    bool has_pending; /* the last report listed a call as unfinished */
    int threads;
    int64_t day_offset;
    int64_t reported;
} profile;

static _Thread_local struct {
    int number;    /* from 1, once it has made a call */
    int64_t spent; /* in all its calls, so that one made by a callback is not counted twice */
    int64_t waited;
    int64_t longest_wait;
    int awaited;
    char comm[NAME_LIMIT];
} thread;

static void send_message(void)
{
    if (profile.message.failed)
        error_fatal("out of memory for the profile");
    /* A failure to send is ignored: a broken control socket means that the job is ending. */
    if (profile.message.length > 0 && control_socket_descriptor >= 0)
        control_socket_send(&profile.message);
    else
        free(profile.message.bytes);
    profile.message = (struct writer){0};
}

static struct writer *begin_entry(enum entry_kind kind)
{
    if (profile.message.length >= MESSAGE_GOAL)
        send_message();
    if (profile.message.length == 0)
        profile.message = control_socket_message(CONTROL_OBSERVED);
    put_number(&profile.message, kind);
    return &profile.message;
}

static void put_span(enum entry_kind kind, const struct call_span *span)
{
    struct writer *entry = begin_entry(kind);
    put_text(entry, span->function);
    put_number(entry, span->thread);
    put_wide(entry, span->began + profile.day_offset);
    put_wide(entry, span->ended - span->began);
    put_wide(entry, span->calls);
    put_number(entry, span->awaited);
    put_text(entry, span->comm);
}

static void release_held_span(void)
{
    if (profile.held.function)
        put_span(ENTRY_SPAN, &profile.held);
    profile.held.function = NULL;
}

static void put_totals(void)
{
    for (struct total *total = profile.totals; total < profile.totals + TOTAL_SLOTS; total++) {
        if (total->calls == 0)
            continue;
        struct writer *entry = begin_entry(ENTRY_TOTAL);
        put_text(entry, total->function);
        put_wide(entry, total->calls);
        put_wide(entry, total->time);
        put_wide(entry, total->waited);
        *total = (struct total){.function = total->function};
    }
}

static void put_waits(void)
{
    for (int rank = 0; rank < boot.job->size; rank++) {
        if (profile.waited_for[rank] == 0)
            continue;
        struct writer *entry = begin_entry(ENTRY_WAITED);
        put_number(entry, rank);
        put_wide(entry, profile.waited_for[rank]);
        profile.waited_for[rank] = 0;
    }
}

static void report(int64_t now, const struct call_span *pending)
{
    release_held_span();
    put_wide(begin_entry(ENTRY_ELAPSED), now - profile.reported);
    put_totals();
    put_waits();
    if (pending)
        put_span(ENTRY_PENDING, pending);
    send_message();
    profile.reported = now;
    profile.has_pending = pending;
}

static struct total *total_of(const char *function)
{
    size_t slot = (uintptr_t)function % TOTAL_SLOTS;
    while (profile.totals[slot].function && profile.totals[slot].function != function)
        slot = (slot + 1) % TOTAL_SLOTS;
    profile.totals[slot].function = function;
    return &profile.totals[slot];
}

static bool is_poll(const char *function)
{
    return strncmp(function, "MPI_Test", strlen("MPI_Test")) == 0 || strcmp(function, "MPI_Iprobe") == 0 ||
           strcmp(function, "MPI_Improbe") == 0;
}

/* A loop that polls would fill a disk with its calls, so they become one span. */
static void add_span(int64_t now)
{
    struct call_span *held = &profile.held;
    if (held->function == caller.function && held->thread == thread.number &&
        caller.began - held->ended < LONGEST_GAP_IN_POLLING && is_poll(caller.function)) {
        held->ended = now;
        held->calls++;
        return;
    }
    release_held_span();
    *held = (struct call_span){caller.function, thread.number, caller.began, now, 1, NOBODY, ""};
    if (thread.longest_wait > 0) {
        held->awaited = thread.awaited;
        memcpy(held->comm, thread.comm, NAME_LIMIT);
    }
}

void profile_begin_call(void)
{
    if (!profile.totals)
        return;
    if (!thread.number)
        thread.number = ++profile.threads;
    caller.spent_before = thread.spent;
    caller.began = clock_now();
}

/* The call that started the library has no start time, and is not counted. */
void profile_end_call(void)
{
    if (!profile.totals || !caller.began)
        return;
    int64_t now = clock_now();
    int64_t time = now - caller.began - (thread.spent - caller.spent_before);
    struct total *total = total_of(caller.function);
    total->calls++;
    total->time += time;
    total->waited += minimum(thread.waited, time);
    if (profile.lists_spans)
        add_span(now);
    thread.spent += time;
    thread.waited = 0;
    thread.longest_wait = 0;
    caller.began = 0;
    if (profile.has_pending || now - profile.reported >= REPORT_INTERVAL)
        report(now, NULL);
}

static void name_comm(const struct wait *wait, char name[NAME_LIMIT])
{
    const struct request *request = awaited_request(wait);
    const struct comm *comm = request ? request->comm : wait->comm;
    snprintf(name, NAME_LIMIT, "%s", comm ? comm_name(comm) : "");
}

/* Reports the unfinished call, since the rank may be killed before the wait ends. */
int64_t profile_before_sleep(const struct wait *wait)
{
    if (!profile.totals || profile.has_pending || !caller.began)
        return FOREVER;
    int64_t now = clock_now();
    if (now - profile.reported < REPORT_INTERVAL)
        return profile.reported + REPORT_INTERVAL - now;
    struct call_span pending = {caller.function, thread.number, caller.began, now, 1, awaited_rank(wait), ""};
    name_comm(wait, pending.comm);
    report(now, &pending);
    return FOREVER;
}

void profile_after_wait(const struct wait *wait)
{
    if (!profile.totals || !caller.began)
        return;
    int64_t time = clock_now() - wait->began;
    int awaited = awaited_rank(wait);
    thread.waited += time;
    if (awaited != NOBODY)
        profile.waited_for[awaited] += time;
    if (profile.lists_spans && time > thread.longest_wait) {
        thread.longest_wait = time;
        thread.awaited = awaited;
        name_comm(wait, thread.comm);
    }
}

static void discard(void)
{
    free(profile.totals);
    free(profile.waited_for);
    profile.totals = NULL;
    profile.waited_for = NULL;
}

int profile_start(void)
{
    profile.totals = calloc(TOTAL_SLOTS, sizeof *profile.totals);
    profile.waited_for = calloc(boot.job->size, sizeof *profile.waited_for);
    if (!profile.totals || !profile.waited_for) {
        discard();
        return fail_no_memory("the profile");
    }
    profile.lists_spans = settings.profile == PROFILE_TIMELINE;
    profile.day_offset = clock_offset_of_day();
    profile.reported = clock_now();
    return MPI_SUCCESS;
}

void profile_finish(void)
{
    if (!profile.totals)
        return;
    profile_end_call();
    report(clock_now(), NULL);
    discard();
}
