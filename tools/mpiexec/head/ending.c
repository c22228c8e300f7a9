#include "mpiexec/head/ending.h"

#include "mpiexec/head/supervisor.h"

#define DEFAULT_GRACE_PERIOD (30 * SECOND)
#define TIME_TO_ANSWER (2 * SECOND)
#define TIME_TO_DIE (500 * MILLISECOND)

/* A scheduler's signal reaches the head and all the agents within this time. */
#define SIGNAL_SPREAD (3 * SECOND)

/* `timeout` and shells signal a process, and its process group straight afterwards. */
#define SIGNAL_STUTTER SECOND

static void send_signal(struct supervisor *supervisor, enum frame_kind kind, int job, int number)
{
    struct cluster *cluster = &supervisor->cluster;
    for (int host = LOCAL_HOST; host < cluster->count; host++) {
        size_t start = frame_begin(&cluster->outbox, kind, host);
        put_number(&cluster->outbox, job);
        put_number(&cluster->outbox, number);
        frame_end(&cluster->outbox, start);
    }
}

void ending_start_job(const struct supervisor *supervisor, struct launch *launch, int number, int64_t delay)
{
    if (launch->is_ending)
        return;
    launch->is_ending = true;
    launch->next_signal = number;
    launch->signal_time = supervisor->now + delay;
}

void ending_start(struct supervisor *supervisor, int number, int64_t delay)
{
    if (!supervisor->is_ending)
        supervisor->ending.stop_time = supervisor->now + TIME_TO_ANSWER;
    supervisor->is_ending = true;
    FOR_EACH (struct launch, launch, &supervisor->launches)
        ending_start_job(supervisor, launch, number, delay);
}

void ending_kill_job(struct supervisor *supervisor, struct launch *launch)
{
    send_signal(supervisor, FRAME_SIGNAL, launch->number, SIGKILL);
    launch->next_signal = SIGKILL;
    launch->signal_time = FOREVER;
    supervisor->ending.stop_time = maximum(supervisor->ending.stop_time, supervisor->now + TIME_TO_DIE);
}

void ending_kill(struct supervisor *supervisor)
{
    ending_start(supervisor, SIGKILL, 0);
    FOR_EACH (struct launch, launch, &supervisor->launches)
        ending_kill_job(supervisor, launch);
}

/* Whether this is a signal that another process of mpiexec has reported already. */
static bool is_echo(struct supervisor *supervisor, int host, int number)
{
    struct signal_record *latest = &supervisor->ending.signals[number];
    if (latest->has_come && latest->host != host && supervisor->now - latest->time < SIGNAL_SPREAD)
        return true;
    *latest = (struct signal_record){true, host, supervisor->now};
    return false;
}

/* Whether the user has signalled mpiexec again, and so will wait no longer. */
static bool is_insistent(struct supervisor *supervisor, int number)
{
    struct ending *ending = &supervisor->ending;
    uint64_t before = ending->own_signals;
    ending->own_signals |= signal_bit(number);
    if (number == SIGINT)
        return before & signal_bit(SIGINT) || (supervisor->is_ending && !supervisor->was_interrupted);
    if (!signal_ends_job(number))
        return false;
    if (!(before & signal_bit(number)))
        ending->own_ending_time = supervisor->now;
    return supervisor->now - ending->own_ending_time >= SIGNAL_STUTTER;
}

void ending_take_signal(struct supervisor *supervisor, int host, int number)
{
    /* A host that shuts down signals its processes, and a fault-tolerant job outlasts that. */
    if (host > LOCAL_HOST && signal_ends_job(number) && supervisor->cluster.options->tolerates_faults)
        return;
    if (host == HEAD && is_insistent(supervisor, number)) {
        supervisor_record_failure(supervisor, STATUS_SIGNAL + number,
                                  format_text("killed the job at the second interrupt"));
        ending_kill(supervisor);
    } else if (signal_ends_job(number)) {
        supervisor_record_failure(supervisor, STATUS_SIGNAL + number,
                                  format_text("ended the job on signal %d (%s)", number, strsignal(number)));
        ending_start(supervisor, number, 0);
    } else if (!is_echo(supervisor, host, number) &&
               !(supervisor->cluster.options->signals.withheld & signal_bit(number))) {
        supervisor->was_interrupted |= number == SIGINT;
        send_signal(supervisor, FRAME_SIGNAL, ALL_JOBS, number);
    }
}

static int64_t grace_period(const struct supervisor *supervisor)
{
    int64_t chosen = supervisor->cluster.options->signals.grace_period;
    return chosen ? chosen : DEFAULT_GRACE_PERIOD;
}

static void report_overdue(struct supervisor *supervisor, const struct launch *launch)
{
    char *text = format_text(
        "killed %d rank%s at the end of the grace period of %d s; --grace-period sets it", launch->running,
        launch->running > 1 ? "s" : "", (int)(grace_period(supervisor) / SECOND));
    supervisor_report(supervisor, text);
    free(text);
}

/* Once mpiexec has sent a signal, no later death can be the cause of the failure. */
int64_t ending_progress(struct supervisor *supervisor, struct launch *launch)
{
    if (!has_passed(launch->signal_time, supervisor->now))
        return launch->signal_time;
    supervisor->is_cause_in_doubt = false;
    if (launch->next_signal == SIGKILL) {
        if (launch->wants_time)
            report_overdue(supervisor, launch);
        ending_kill_job(supervisor, launch);
    } else {
        send_signal(supervisor, FRAME_TERMINATE, supervisor->is_ending ? ALL_JOBS : launch->number,
                    launch->next_signal);
        deadlock_detector_reset(&supervisor->detector);
        launch->next_signal = SIGKILL;
        launch->signal_time = supervisor->now + grace_period(supervisor);
    }
    return launch->signal_time;
}

int64_t ending_stop_time(const struct supervisor *supervisor)
{
    if (!supervisor->is_ending)
        return FOREVER;
    FOR_EACH (struct launch, launch, &supervisor->launches)
        if (launch->wants_time && launch->signal_time != FOREVER)
            return FOREVER;
    return supervisor->ending.stop_time;
}
