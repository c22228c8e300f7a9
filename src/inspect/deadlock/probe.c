#include "inspect/deadlock/probe.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/settings.h"
#include "boot/boot.h"
#include "engine/peer.h"
#include "inspect/callbacks.h"
#include "os/clock.h"
#include "os/kernel_file.h"

/* The two clocks below cannot be read at the same instant. */
#define CLOCK_SLACK MILLISECOND

uint64_t deadlock_probe_packets(void)
{
    uint64_t count = 0;
    for (const struct link *link = jobs.first; link; link = link->next) {
        const struct job *job = CONTAINER_OF(link, struct job, link);
        for (int rank = 0; rank < job->size; rank++)
            if (job->peers[rank])
                count += job->peers[rank]->packets_sent + job->peers[rank]->packets_received;
    }
    return count;
}

static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return (value ^ value >> 29) * UINT64_C(0xd6e8feb86659fd93);
}

static uint64_t weight(struct process from, struct process to)
{
    return mix(mix(from.job->id.words[0] + from.rank) + to.job->id.words[1] + to.rank) | 1;
}

/* A lost peer is left out, since it reports no counts that would cancel these. */
uint64_t deadlock_probe_balance(const struct job *job)
{
    struct process own = {boot.job, boot.rank};
    uint64_t balance = 0;
    for (int rank = 0; rank < job->size; rank++) {
        const struct peer *peer = job->peers[rank];
        if (peer && !peer->error)
            balance += peer->packets_sent * weight(own, peer->process) -
                       peer->packets_received * weight(peer->process, own);
    }
    return balance;
}

struct own_status {
    long threads; /* zero if unknown */
    long tracer;
};

static long field_of(const char *text, const char *label)
{
    const char *field = strstr(text, label);
    return field ? strtol(field + strlen(label), NULL, 10) : 0;
}

static struct own_status read_own_status(void)
{
    char text[4 * KIB];
    kernel_file_read(text, sizeof text, "/proc/self/status");
    return (struct own_status){field_of(text, "\nThreads:"), field_of(text, "\nTracerPid:")};
}

static int64_t cpu_time(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static int64_t times_asleep(int who)
{
    struct rusage usage = {0};
    getrusage(who, &usage);
    return usage.ru_nvcsw;
}

/* A thread that has run has either gone back to sleep, or is still using a CPU. */
static bool have_other_threads_run(void)
{
    static int64_t last_sleeps;
    static int64_t last_time;
    int64_t sleeps = times_asleep(RUSAGE_SELF) - times_asleep(RUSAGE_THREAD);
    int64_t time = cpu_time(CLOCK_PROCESS_CPUTIME_ID) - cpu_time(CLOCK_THREAD_CPUTIME_ID);
    if (sleeps == last_sleeps && llabs(time - last_time) < CLOCK_SLACK)
        return false;
    last_sleeps = sleeps;
    last_time = time;
    return true;
}

bool deadlock_probe_has_helpers(int waiting)
{
    return read_own_status().threads > maximum(waiting, 1) ||
           waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
}

enum deadlock_action deadlock_probe_action(int waiting, bool *have_others_run)
{
    *have_others_run = false;
    if (settings.deadlock == DEADLOCK_OFF || outside_events > 0 || sending_peers.first)
        return DEADLOCK_ACTION_UNKNOWN;
    struct own_status status = read_own_status();
    if (status.threads != maximum(waiting, 1) && inspect_callbacks.allows_other_callers()) {
        *have_others_run = have_other_threads_run();
        return DEADLOCK_ACTION_DOUBT;
    }
    return settings.deadlock == DEADLOCK_WARN || status.tracer ? DEADLOCK_ACTION_WARN : DEADLOCK_ACTION_ABORT;
}
