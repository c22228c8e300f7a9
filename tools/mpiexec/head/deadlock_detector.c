#include "mpiexec/head/deadlock_detector.h"

#include "base/assert.h"
#include "mpiexec/head/rank_requests.h"
#include "mpiexec/head/status_report.h"

#define SAMPLE_INTERVAL (100 * MILLISECOND)
#define SNAPSHOT_TIMEOUT (2 * SECOND) /* then a snapshot ends without the missing answers */

enum { SAMPLES = 2 };

void deadlock_detector_reset(struct deadlock_detector *detector)
{
    detector->saw_activity = true;
    detector->clean_waves = 0;
}

void rank_wait_clear(struct rank_wait *wait)
{
    free(wait->balances.bytes);
    free(wait->call);
    free(wait->location);
    free(wait->wait_report);
    *wait = (struct rank_wait){.since = wait->since, .probed = wait->probed};
}

static void replace_text(char **text, const char *newer)
{
    if (!*newer)
        return;
    free(*text);
    *text = copy_unless_empty(newer);
}

void deadlock_detector_receive_wait(struct supervisor *supervisor, struct launch *launch, int rank,
                                    struct reader *message)
{
    struct rank_wait *wait = &launch->members[rank].wait;
    int wave = get_number(message, 0, INT32_MAX);
    enum deadlock_action action = get_number(message, DEADLOCK_ACTION_UNKNOWN, DEADLOCK_ACTION_ABORT);
    uint64_t activity = get_wide(message);
    int64_t waited = (int64_t)(get_wide(message) & INT64_MAX);
    bool is_alone = get_number(message, false, true);
    struct reader balances = get_bytes(message);
    const char *call = get_text(message);
    const char *location = get_text(message);
    const char *wait_report = get_text(message);
    bool is_waiting = *call && !message->failed;
    if (!is_waiting || !wait->call || activity != wait->activity || action != wait->action)
        deadlock_detector_reset(&supervisor->detector);
    if (!is_waiting)
        rank_wait_clear(wait);
    wait->wave = wave;
    wait->action = action;
    wait->activity = activity;
    wait->since = supervisor->now - waited;
    wait->balances.length = 0;
    put_raw(&wait->balances, balances.next, balances.left);
    /* An adopted process chose its job's id itself. If that job has other ranks, it stays unknown to us. */
    if (is_alone && supervisor->serves_adopted && launch->number == FIRST_JOB)
        get_raw(&balances, &launch->id, sizeof launch->id);
    replace_text(&wait->call, is_waiting ? call : "");
    replace_text(&wait->location, location);
    replace_text(&wait->wait_report, wait_report);
}

void deadlock_detector_receive_sample(struct process_state *process, struct reader *fields)
{
    struct process_state before = *process;
    process->count = (int)minimum(before.count + 1, SAMPLES);
    process->pid = get_number(fields, 0, INT32_MAX);
    process->state = (char)get_number(fields, 0, INT8_MAX);
    process->time = get_wide(fields);
    process->cpu_time = get_wide(fields);
    process->messages = get_wide(fields);
    process->is_waiting = get_number(fields, false, true);
    process->function = copy_unless_empty(get_text(fields));
    free(before.function);
    bool is_comparable = before.count > 0 && before.pid == process->pid && before.time < process->time;
    uint64_t percent =
        is_comparable ? 100 * (process->cpu_time - before.cpu_time) / (process->time - before.time) : 0;
    process->cpu_percent = percent < INT32_MAX ? (int)percent : 0;
    process->has_communicated = is_comparable && process->messages != before.messages;
}

/* The other ranks leave a dead rank out of their balances, so only one that finalized keeps its own. */
void deadlock_detector_end_rank(struct supervisor *supervisor, struct launch *launch, int rank, bool has_left)
{
    struct deadlock_detector *detector = &supervisor->detector;
    struct rank_wait *wait = &launch->members[rank].wait;
    deadlock_detector_reset(detector);
    if (!has_left || wait->call)
        rank_wait_clear(wait);
    wait->since = supervisor->now;
    if (detector->reported == DEADLOCK_ACTION_ABORT)
        supervisor_fail(supervisor, STATUS_FAILURE, NULL);
    if (launch->running == 0)
        deadlock_detector_end_world(detector, launch->id);
}

void deadlock_detector_end_world(struct deadlock_detector *detector, struct job_id id)
{
    deadlock_detector_reset(detector);
    detector->ended_jobs = grow(detector->ended_jobs, detector->ended_count, sizeof id);
    detector->ended_jobs[detector->ended_count++] = id;
}

int deadlock_detector_request_snapshot(struct deadlock_detector *detector)
{
    detector->snapshots_wanted = detector->snapshots_done + (detector->under_way == WAVE_SNAPSHOT ? 2 : 1);
    return detector->snapshots_wanted;
}

static bool is_running(const struct supervisor *supervisor, struct job_id id)
{
    FOR_EACH (struct launch, launch, &supervisor->launches)
        if (launch->running > 0 && job_id_is_same(launch->id, id))
            return true;
    return false;
}

static bool has_ended(const struct deadlock_detector *detector, struct job_id id)
{
    for (int index = detector->ended_count - 1; index >= 0; index--)
        if (job_id_is_same(detector->ended_jobs[index], id))
            return true;
    return false;
}

/* False if the rank is connected to a job of another mpiexec, in which case no deadlock can be proved. */
static bool add_balances(const struct supervisor *supervisor, const struct rank_wait *wait, uint64_t *sum)
{
    for (struct reader pairs = reader_of(wait->balances.bytes, wait->balances.length);
         pairs.left > 0 && !pairs.failed;) {
        struct job_id id;
        get_raw(&pairs, &id, sizeof id);
        uint64_t balance = get_wide(&pairs);
        if (is_running(supervisor, id))
            *sum += balance;
        else if (!has_ended(&supervisor->detector, id))
            return false;
    }
    return true;
}

/* A job is watched through its grace period, since a rank that handles SIGTERM may wait for one that has
 * died. The balances do not show what became of the packets of such a rank. */
static bool is_in_grace_period(const struct supervisor *supervisor, const struct launch *launch)
{
    return supervisor->is_ending && launch->wants_time && launch->signal_time != FOREVER;
}

/* DEADLOCK_ACTION_UNKNOWN unless all ranks wait and no packet is in flight. */
static enum deadlock_action common_action(const struct supervisor *supervisor)
{
    enum deadlock_action action = DEADLOCK_ACTION_ABORT;
    uint64_t sum = 0;
    bool is_any_waiting = false;
    bool has_any_ended = false;
    FOR_EACH (struct launch, launch, &supervisor->launches) {
        if (launch->running > 0 && launch->is_ending && !is_in_grace_period(supervisor, launch))
            return DEADLOCK_ACTION_UNKNOWN;
        for (int rank = 0; launch->running > 0 && rank < launch->size; rank++) {
            const struct member *member = &launch->members[rank];
            bool is_present = !member_is_gone(member);
            if ((is_present && !member->wait.call) || !add_balances(supervisor, &member->wait, &sum))
                return DEADLOCK_ACTION_UNKNOWN;
            if (is_present && member->wait.action < action)
                action = member->wait.action;
            is_any_waiting |= is_present;
            has_any_ended |= !is_present;
        }
    }
    bool is_stuck = supervisor->is_ending ? (sum == 0 || has_any_ended) && action >= DEADLOCK_ACTION_WARN
                                          : sum == 0 && action > supervisor->detector.reported;
    return is_any_waiting && is_stuck ? action : DEADLOCK_ACTION_UNKNOWN;
}

static void probe(struct supervisor *supervisor, const struct launch *launch, int rank, int request)
{
    struct writer message = {0};
    put_number(&message, CONTROL_PROBE);
    put_number(&message, supervisor->detector.wave);
    put_number(&message, request);
    requests_send(supervisor, launch, rank, message);
}

static void begin_wave(struct supervisor *supervisor, bool is_snapshot)
{
    struct deadlock_detector *detector = &supervisor->detector;
    ASSERT(detector->under_way == WAVE_NONE);
    detector->wave++;
    detector->under_way = is_snapshot ? WAVE_SNAPSHOT : WAVE_COUNT;
    detector->saw_activity = false;
    detector->second_sample = is_snapshot ? supervisor->now + SAMPLE_INTERVAL : FOREVER;
    detector->deadline = is_snapshot ? supervisor->now + SNAPSHOT_TIMEOUT : FOREVER;
    if (!is_snapshot)
        return;
    FOR_EACH (struct launch, launch, &supervisor->launches)
        for (int rank = 0; rank < launch->size; rank++)
            launch->members[rank].process.count = 0;
    cluster_broadcast(&supervisor->cluster, FRAME_SAMPLE);
}

struct wave_status {
    bool is_answered; /* by all that wait */
    bool is_over;     /* nothing more is worth waiting for */
};

/* Probes the waiting ranks that this wave has not reached yet. A busy rank would not read its probes. */
static struct wave_status spread_wave(struct supervisor *supervisor)
{
    const struct deadlock_detector *detector = &supervisor->detector;
    bool is_snapshot = detector->under_way == WAVE_SNAPSHOT;
    int description = supervisor->is_ending ? PROBE_IN_GRACE_PERIOD : PROBE_DESCRIBE;
    struct wave_status wave_status = {true, true};
    FOR_EACH (struct launch, launch, &supervisor->launches) {
        for (int rank = 0; rank < launch->size; rank++) {
            struct member *member = &launch->members[rank];
            bool owes_answer = member->wait.call && member->wait.wave != detector->wave;
            if (owes_answer && member->wait.probed != detector->wave) {
                probe(supervisor, launch, rank, is_snapshot ? description : PROBE_COUNT);
                member->wait.probed = detector->wave;
            }
            wave_status.is_answered &= !owes_answer;
            wave_status.is_over &=
                !owes_answer || (is_snapshot && process_state_is_stopped(&member->process));
            wave_status.is_over &=
                !is_snapshot || member->phase == PHASE_ENDED || member->process.count == SAMPLES;
        }
    }
    return wave_status;
}

static void print_snapshot(struct supervisor *supervisor, const char *heading)
{
    char *report = report_as_text(supervisor, heading, true);
    supervisor_report(supervisor, report);
    free(report);
}

/* An adopted process is told to quit. Its children are ended only after it has closed its socket. */
static void report_deadlock(struct supervisor *supervisor, enum deadlock_action action)
{
    const struct launch *first = supervisor_find(supervisor, FIRST_JOB);
    print_snapshot(supervisor, deadlock_action_message(action));
    supervisor->detector.reported = action;
    if (action != DEADLOCK_ACTION_ABORT)
        return;
    if (supervisor->serves_adopted && first)
        probe(supervisor, first, 0, PROBE_QUIT);
    else
        supervisor_fail(supervisor, STATUS_FAILURE, NULL);
}

static void end_wave(struct supervisor *supervisor, bool is_answered)
{
    struct deadlock_detector *detector = &supervisor->detector;
    enum deadlock_action action =
        is_answered && !detector->saw_activity ? common_action(supervisor) : DEADLOCK_ACTION_UNKNOWN;
    bool was_snapshot = detector->under_way == WAVE_SNAPSHOT;
    detector->under_way = WAVE_NONE;
    detector->clean_waves = action == DEADLOCK_ACTION_UNKNOWN ? 0 : detector->clean_waves + 1;
    if (!was_snapshot)
        return;
    if (++detector->snapshots_done == detector->timeout_snapshot) {
        print_snapshot(supervisor, "at the timeout:");
        supervisor_fail(supervisor, STATUS_TIMEOUT, NULL);
    } else if (detector->clean_waves > deadlock_action_waves(action) && supervisor->is_ending) {
        supervisor_report(supervisor, "cut the grace period short, as the remaining ranks are stuck in MPI");
        ending_kill(supervisor);
    } else if (detector->clean_waves > deadlock_action_waves(action)) {
        report_deadlock(supervisor, action);
    }
}

static void progress_wave(struct supervisor *supervisor)
{
    struct deadlock_detector *detector = &supervisor->detector;
    if (has_passed(detector->second_sample, supervisor->now)) {
        detector->second_sample = FOREVER;
        cluster_broadcast(&supervisor->cluster, FRAME_SAMPLE);
    }
    struct wave_status wave_status = spread_wave(supervisor);
    bool gives_way =
        detector->under_way == WAVE_COUNT && detector->snapshots_wanted > detector->snapshots_done;
    if (wave_status.is_over || has_passed(detector->deadline, supervisor->now))
        end_wave(supervisor, wave_status.is_answered);
    else if (gives_way)
        detector->under_way = WAVE_NONE;
}

int64_t deadlock_detector_progress(struct supervisor *supervisor)
{
    struct deadlock_detector *detector = &supervisor->detector;
    if (supervisor->has_stopped)
        return FOREVER;
    if (detector->under_way != WAVE_NONE)
        progress_wave(supervisor);
    if (detector->under_way == WAVE_NONE) {
        enum deadlock_action action = common_action(supervisor);
        bool is_wanted = detector->snapshots_wanted > detector->snapshots_done;
        if (!is_wanted && action == DEADLOCK_ACTION_UNKNOWN)
            return FOREVER;
        begin_wave(supervisor, is_wanted || detector->clean_waves >= deadlock_action_waves(action));
        spread_wave(supervisor);
    }
    return earlier(detector->second_sample, detector->deadline);
}
