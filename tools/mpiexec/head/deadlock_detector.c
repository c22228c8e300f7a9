#include "mpiexec/head/deadlock_detector.h"

#include "mpiexec/head/rank_requests.h"
#include "mpiexec/head/status_report.h"

#define TIME_BETWEEN_LOOKS (100 * MILLISECOND)
#define SURVEY_PATIENCE (2 * SECOND) /* after which it goes without the answers that are missing */

enum { LOOKS = 2 };

void deadlock_detector_disturb(struct deadlock_detector *deadlock_detector)
{
    deadlock_detector->is_disturbed = true;
    deadlock_detector->clean_waves = 0;
}

void note_clear(struct note *note)
{
    free(note->balances.bytes);
    free(note->call);
    free(note->place);
    free(note->wait_report);
    *note = (struct note){.since = note->since, .probed = note->probed};
}

static void replace_text(char **text, const char *newer)
{
    if (!*newer)
        return;
    free(*text);
    *text = copy_unless_empty(newer);
}

void deadlock_detector_take_note(struct supervisor *supervisor, struct launch *launch, int rank,
                                 struct reader *message)
{
    struct note *note = &launch->members[rank].note;
    int wave = get_number(message, 0, INT32_MAX);
    enum deadlock_action deadlock_action =
        get_number(message, DEADLOCK_ACTION_UNKNOWN, DEADLOCK_ACTION_ABORT);
    uint64_t activity = get_wide(message);
    int64_t waited = (int64_t)(get_wide(message) & INT64_MAX);
    bool is_alone = get_number(message, false, true);
    struct reader balances = get_bytes(message);
    const char *call = get_text(message);
    const char *place = get_text(message);
    const char *wait_report = get_text(message);
    bool is_waiting = *call && !message->failed;
    if (!is_waiting || !note->call || activity != note->activity || deadlock_action != note->deadlock_action)
        deadlock_detector_disturb(&supervisor->deadlock_detector);
    if (!is_waiting)
        note_clear(note);
    note->wave = wave;
    note->deadlock_action = deadlock_action;
    note->activity = activity;
    note->since = supervisor->now - waited;
    note->balances.length = 0;
    put_raw(&note->balances, balances.next, balances.left);
    /* An adopted process has named its job itself. If that has more ranks, it stays a job that is not ours.
     */
    if (is_alone && supervisor->serves_adopted && launch->number == FIRST_JOB)
        get_raw(&balances, &launch->id, sizeof launch->id);
    replace_text(&note->call, is_waiting ? call : "");
    replace_text(&note->place, place);
    replace_text(&note->wait_report, wait_report);
}

void deadlock_detector_take_process_state(struct process_state *process_state, struct reader *fields)
{
    struct process_state before = *process_state;
    process_state->count = (int)minimum(before.count + 1, LOOKS);
    process_state->pid = get_number(fields, 0, INT32_MAX);
    process_state->state = (char)get_number(fields, 0, INT8_MAX);
    process_state->time = get_wide(fields);
    process_state->cpu_time = get_wide(fields);
    process_state->messages = get_wide(fields);
    process_state->is_waiting = get_number(fields, false, true);
    process_state->function = copy_unless_empty(get_text(fields));
    free(before.function);
    bool is_comparable =
        before.count > 0 && before.pid == process_state->pid && before.time < process_state->time;
    uint64_t percent = is_comparable ? 100 * (process_state->cpu_time - before.cpu_time) /
                                           (process_state->time - before.time)
                                     : 0;
    process_state->cpu_percent = percent < INT32_MAX ? (int)percent : 0;
    process_state->has_communicated = is_comparable && process_state->messages != before.messages;
}

/* The others leave a rank that died out of their balances. */
void deadlock_detector_end_rank(struct supervisor *supervisor, struct launch *launch, int rank, bool has_left)
{
    struct deadlock_detector *deadlock_detector = &supervisor->deadlock_detector;
    struct note *note = &launch->members[rank].note;
    deadlock_detector_disturb(deadlock_detector);
    if (!has_left || note->call)
        note_clear(note);
    note->since = supervisor->now;
    if (deadlock_detector->pronounced == DEADLOCK_ACTION_ABORT)
        supervisor_fail(supervisor, STATUS_FAILURE, NULL);
    if (launch->running > 0)
        return;
    deadlock_detector->ended_jobs =
        grow(deadlock_detector->ended_jobs, deadlock_detector->ended_count, sizeof launch->id);
    deadlock_detector->ended_jobs[deadlock_detector->ended_count++] = launch->id;
}

int deadlock_detector_order_survey(struct deadlock_detector *deadlock_detector)
{
    deadlock_detector->surveys_wanted =
        deadlock_detector->surveys_done + (deadlock_detector->under_way == WAVE_SURVEY ? 2 : 1);
    return deadlock_detector->surveys_wanted;
}

static bool is_running(const struct supervisor *supervisor, struct job_id id)
{
    FOR_EACH (struct launch, launch, &supervisor->launches)
        if (launch->running > 0 && memcmp(&launch->id, &id, sizeof id) == 0)
            return true;
    return false;
}

static bool has_ended(const struct deadlock_detector *deadlock_detector, struct job_id id)
{
    for (int index = deadlock_detector->ended_count - 1; index >= 0; index--)
        if (memcmp(&deadlock_detector->ended_jobs[index], &id, sizeof id) == 0)
            return true;
    return false;
}

/* False if the rank knows a job of another mpiexec's, about which nothing can be proved. */
static bool add_balances(const struct supervisor *supervisor, const struct note *note, uint64_t *sum)
{
    for (struct reader pairs = reader_of(note->balances.bytes, note->balances.length);
         pairs.left > 0 && !pairs.failed;) {
        struct job_id id;
        get_raw(&pairs, &id, sizeof id);
        uint64_t balance = get_wide(&pairs);
        if (is_running(supervisor, id))
            *sum += balance;
        else if (!has_ended(&supervisor->deadlock_detector, id))
            return false;
    }
    return true;
}

/* DEADLOCK_ACTION_UNKNOWN unless the latest notes show a standstill. */
static enum deadlock_action common_deadlock_action(const struct supervisor *supervisor)
{
    enum deadlock_action deadlock_action = DEADLOCK_ACTION_ABORT;
    uint64_t sum = 0;
    bool is_any_waiting = false;
    FOR_EACH (struct launch, launch, &supervisor->launches) {
        for (int rank = 0; launch->running > 0 && rank < launch->size; rank++) {
            const struct member *member = &launch->members[rank];
            bool is_present = member->phase != PHASE_ENDED;
            if (launch->is_ending || (is_present && !member->note.call) ||
                !add_balances(supervisor, &member->note, &sum))
                return DEADLOCK_ACTION_UNKNOWN;
            if (is_present && member->note.deadlock_action < deadlock_action)
                deadlock_action = member->note.deadlock_action;
            is_any_waiting |= is_present;
        }
    }
    return is_any_waiting && sum == 0 && deadlock_action > supervisor->deadlock_detector.pronounced
               ? deadlock_action
               : DEADLOCK_ACTION_UNKNOWN;
}

static void probe(struct supervisor *supervisor, const struct launch *launch, int rank, int request)
{
    struct writer message = {0};
    put_number(&message, CONTROL_PROBE);
    put_number(&message, supervisor->deadlock_detector.wave);
    put_number(&message, request);
    requests_send(supervisor, launch, rank, message);
}

static void order_look(struct cluster *cluster)
{
    for (int host = LOCAL_HOST; host < cluster->count; host++)
        frame_end(&cluster->outbox, frame_begin(&cluster->outbox, FRAME_LOOK, host));
}

static void begin_wave(struct supervisor *supervisor, bool is_survey)
{
    struct deadlock_detector *deadlock_detector = &supervisor->deadlock_detector;
    deadlock_detector->wave++;
    deadlock_detector->under_way = is_survey ? WAVE_SURVEY : WAVE_COUNT;
    deadlock_detector->is_disturbed = false;
    deadlock_detector->second_look = is_survey ? supervisor->now + TIME_BETWEEN_LOOKS : FOREVER;
    deadlock_detector->deadline = is_survey ? supervisor->now + SURVEY_PATIENCE : FOREVER;
    if (!is_survey)
        return;
    FOR_EACH (struct launch, launch, &supervisor->launches)
        for (int rank = 0; rank < launch->size; rank++)
            launch->members[rank].process_state.count = 0;
    order_look(&supervisor->cluster);
}

struct progress {
    bool is_answered; /* by all that wait */
    bool is_over;     /* nothing more is worth waiting for */
};

/* Probes the ranks that wait and are not yet in the wave. One that is busy would not read its probes. */
static struct progress spread_wave(struct supervisor *supervisor)
{
    const struct deadlock_detector *deadlock_detector = &supervisor->deadlock_detector;
    bool is_survey = deadlock_detector->under_way == WAVE_SURVEY;
    struct progress progress = {true, true};
    FOR_EACH (struct launch, launch, &supervisor->launches) {
        for (int rank = 0; rank < launch->size; rank++) {
            struct member *member = &launch->members[rank];
            bool owes_answer = member->note.call && member->note.wave != deadlock_detector->wave;
            if (owes_answer && member->note.probed != deadlock_detector->wave) {
                probe(supervisor, launch, rank, is_survey ? PROBE_DESCRIBE : PROBE_COUNT);
                member->note.probed = deadlock_detector->wave;
            }
            progress.is_answered &= !owes_answer;
            progress.is_over &=
                !owes_answer || (is_survey && process_state_is_stopped(&member->process_state));
            progress.is_over &=
                !is_survey || member->phase == PHASE_ENDED || member->process_state.count == LOOKS;
        }
    }
    return progress;
}

static void print_survey(struct supervisor *supervisor, const char *heading)
{
    char *report = report_as_text(supervisor, heading, true);
    supervisor_report(supervisor, report);
    free(report);
}

/* A process that started its own mpiexec hangs up when it is told to quit, and only then are its children
 * ended. */
static void pronounce(struct supervisor *supervisor, enum deadlock_action deadlock_action)
{
    const struct launch *first = supervisor_find(supervisor, FIRST_JOB);
    print_survey(supervisor, deadlock_action_verdict(deadlock_action));
    supervisor->deadlock_detector.pronounced = deadlock_action;
    if (deadlock_action != DEADLOCK_ACTION_ABORT)
        return;
    if (supervisor->serves_adopted && first)
        probe(supervisor, first, 0, PROBE_QUIT);
    else
        supervisor_fail(supervisor, STATUS_FAILURE, NULL);
}

static void end_wave(struct supervisor *supervisor, bool is_answered)
{
    struct deadlock_detector *deadlock_detector = &supervisor->deadlock_detector;
    enum deadlock_action deadlock_action = is_answered && !deadlock_detector->is_disturbed
                                               ? common_deadlock_action(supervisor)
                                               : DEADLOCK_ACTION_UNKNOWN;
    bool was_survey = deadlock_detector->under_way == WAVE_SURVEY;
    deadlock_detector->under_way = WAVE_NONE;
    deadlock_detector->clean_waves =
        deadlock_action == DEADLOCK_ACTION_UNKNOWN ? 0 : deadlock_detector->clean_waves + 1;
    if (!was_survey)
        return;
    if (++deadlock_detector->surveys_done == deadlock_detector->timeout_survey) {
        print_survey(supervisor, "at the timeout:");
        supervisor_fail(supervisor, STATUS_TIMEOUT, NULL);
    } else if (deadlock_detector->clean_waves > deadlock_action_waves(deadlock_action)) {
        pronounce(supervisor, deadlock_action);
    }
}

static void tend_wave(struct supervisor *supervisor)
{
    struct deadlock_detector *deadlock_detector = &supervisor->deadlock_detector;
    if (has_passed(deadlock_detector->second_look, supervisor->now)) {
        deadlock_detector->second_look = FOREVER;
        order_look(&supervisor->cluster);
    }
    struct progress progress = spread_wave(supervisor);
    bool gives_way = deadlock_detector->under_way == WAVE_COUNT &&
                     deadlock_detector->surveys_wanted > deadlock_detector->surveys_done;
    if (progress.is_over || has_passed(deadlock_detector->deadline, supervisor->now))
        end_wave(supervisor, progress.is_answered);
    else if (gives_way)
        deadlock_detector->under_way = WAVE_NONE;
}

int64_t deadlock_detector_tend(struct supervisor *supervisor)
{
    struct deadlock_detector *deadlock_detector = &supervisor->deadlock_detector;
    if (supervisor->has_stopped)
        return FOREVER;
    if (deadlock_detector->under_way != WAVE_NONE)
        tend_wave(supervisor);
    if (deadlock_detector->under_way == WAVE_NONE) {
        enum deadlock_action deadlock_action = common_deadlock_action(supervisor);
        bool is_wanted = deadlock_detector->surveys_wanted > deadlock_detector->surveys_done;
        if (!is_wanted && deadlock_action == DEADLOCK_ACTION_UNKNOWN)
            return FOREVER;
        begin_wave(supervisor,
                   is_wanted || deadlock_detector->clean_waves >= deadlock_action_waves(deadlock_action));
        spread_wave(supervisor);
    }
    return earlier(deadlock_detector->second_look, deadlock_detector->deadline);
}
