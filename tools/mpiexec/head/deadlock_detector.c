#include "mpiexec/head/deadlock_detector.h"

#include "mpiexec/head/rank_requests.h"
#include "mpiexec/head/status_report.h"

#define TIME_BETWEEN_LOOKS (100 * MILLISECOND)
#define SURVEY_PATIENCE (2 * SECOND) /* after which it goes without the answers that are missing */

enum { LOOKS = 2 };

void watchdog_disturb(struct watchdog *watchdog)
{
    watchdog->is_disturbed = true;
    watchdog->clean_waves = 0;
}

void note_clear(struct note *note)
{
    free(note->balances.bytes);
    free(note->call);
    free(note->place);
    free(note->account);
    *note = (struct note){.since = note->since, .probed = note->probed};
}

static void replace_text(char **text, const char *newer)
{
    if (!*newer)
        return;
    free(*text);
    *text = copy_unless_empty(newer);
}

void watchdog_take_note(struct supervisor *supervisor, struct launch *launch, int rank,
                        struct reader *message)
{
    struct note *note = &launch->members[rank].note;
    int wave = get_number(message, 0, INT32_MAX);
    enum stance stance = get_number(message, STANCE_UNKNOWN, STANCE_ABORT);
    uint64_t activity = get_wide(message);
    int64_t waited = (int64_t)(get_wide(message) & INT64_MAX);
    bool is_alone = get_number(message, false, true);
    struct reader balances = get_bytes(message);
    const char *call = get_text(message);
    const char *place = get_text(message);
    const char *account = get_text(message);
    bool is_waiting = *call && !message->failed;
    if (!is_waiting || !note->call || activity != note->activity || stance != note->stance)
        watchdog_disturb(&supervisor->watchdog);
    if (!is_waiting)
        note_clear(note);
    note->wave = wave;
    note->stance = stance;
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
    replace_text(&note->account, account);
}

void watchdog_take_sighting(struct sighting *sighting, struct reader *fields)
{
    struct sighting before = *sighting;
    sighting->count = (int)minimum(before.count + 1, LOOKS);
    sighting->pid = get_number(fields, 0, INT32_MAX);
    sighting->state = (char)get_number(fields, 0, INT8_MAX);
    sighting->time = get_wide(fields);
    sighting->cpu_time = get_wide(fields);
    sighting->messages = get_wide(fields);
    sighting->is_waiting = get_number(fields, false, true);
    sighting->function = copy_unless_empty(get_text(fields));
    free(before.function);
    bool is_comparable = before.count > 0 && before.pid == sighting->pid && before.time < sighting->time;
    uint64_t percent =
        is_comparable ? 100 * (sighting->cpu_time - before.cpu_time) / (sighting->time - before.time) : 0;
    sighting->cpu_percent = percent < INT32_MAX ? (int)percent : 0;
    sighting->has_communicated = is_comparable && sighting->messages != before.messages;
}

/* The others leave a rank that died out of their balances. */
void watchdog_end_rank(struct supervisor *supervisor, struct launch *launch, int rank, bool has_left)
{
    struct watchdog *watchdog = &supervisor->watchdog;
    struct note *note = &launch->members[rank].note;
    watchdog_disturb(watchdog);
    if (!has_left || note->call)
        note_clear(note);
    note->since = supervisor->now;
    if (watchdog->pronounced == STANCE_ABORT)
        supervisor_fail(supervisor, STATUS_FAILURE, NULL);
    if (launch->running > 0)
        return;
    watchdog->ended_jobs = grow(watchdog->ended_jobs, watchdog->ended_count, sizeof launch->id);
    watchdog->ended_jobs[watchdog->ended_count++] = launch->id;
}

int watchdog_order_survey(struct watchdog *watchdog)
{
    watchdog->surveys_wanted = watchdog->surveys_done + (watchdog->under_way == WAVE_SURVEY ? 2 : 1);
    return watchdog->surveys_wanted;
}

static bool is_running(const struct supervisor *supervisor, struct job_id id)
{
    FOR_EACH (struct launch, launch, &supervisor->launches)
        if (launch->running > 0 && memcmp(&launch->id, &id, sizeof id) == 0)
            return true;
    return false;
}

static bool has_ended(const struct watchdog *watchdog, struct job_id id)
{
    for (int index = watchdog->ended_count - 1; index >= 0; index--)
        if (memcmp(&watchdog->ended_jobs[index], &id, sizeof id) == 0)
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
        else if (!has_ended(&supervisor->watchdog, id))
            return false;
    }
    return true;
}

/* STANCE_UNKNOWN unless the latest notes show a standstill. */
static enum stance common_stance(const struct supervisor *supervisor)
{
    enum stance stance = STANCE_ABORT;
    uint64_t sum = 0;
    bool is_any_waiting = false;
    FOR_EACH (struct launch, launch, &supervisor->launches) {
        for (int rank = 0; launch->running > 0 && rank < launch->size; rank++) {
            const struct member *member = &launch->members[rank];
            bool is_present = member->phase != PHASE_ENDED;
            if (launch->is_ending || (is_present && !member->note.call) ||
                !add_balances(supervisor, &member->note, &sum))
                return STANCE_UNKNOWN;
            if (is_present && member->note.stance < stance)
                stance = member->note.stance;
            is_any_waiting |= is_present;
        }
    }
    return is_any_waiting && sum == 0 && stance > supervisor->watchdog.pronounced ? stance : STANCE_UNKNOWN;
}

static void probe(struct supervisor *supervisor, const struct launch *launch, int rank, int request)
{
    struct writer message = {0};
    put_number(&message, CONTROL_PROBE);
    put_number(&message, supervisor->watchdog.wave);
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
    struct watchdog *watchdog = &supervisor->watchdog;
    watchdog->wave++;
    watchdog->under_way = is_survey ? WAVE_SURVEY : WAVE_COUNT;
    watchdog->is_disturbed = false;
    watchdog->second_look = is_survey ? supervisor->now + TIME_BETWEEN_LOOKS : FOREVER;
    watchdog->deadline = is_survey ? supervisor->now + SURVEY_PATIENCE : FOREVER;
    if (!is_survey)
        return;
    FOR_EACH (struct launch, launch, &supervisor->launches)
        for (int rank = 0; rank < launch->size; rank++)
            launch->members[rank].sighting.count = 0;
    order_look(&supervisor->cluster);
}

struct progress {
    bool is_answered; /* by all that wait */
    bool is_over;     /* nothing more is worth waiting for */
};

/* Probes the ranks that wait and are not yet in the wave. One that is busy would not read its probes. */
static struct progress spread_wave(struct supervisor *supervisor)
{
    const struct watchdog *watchdog = &supervisor->watchdog;
    bool is_survey = watchdog->under_way == WAVE_SURVEY;
    struct progress progress = {true, true};
    FOR_EACH (struct launch, launch, &supervisor->launches) {
        for (int rank = 0; rank < launch->size; rank++) {
            struct member *member = &launch->members[rank];
            bool owes_answer = member->note.call && member->note.wave != watchdog->wave;
            if (owes_answer && member->note.probed != watchdog->wave) {
                probe(supervisor, launch, rank, is_survey ? PROBE_DESCRIBE : PROBE_COUNT);
                member->note.probed = watchdog->wave;
            }
            progress.is_answered &= !owes_answer;
            progress.is_over &= !owes_answer || (is_survey && sighting_is_stopped(&member->sighting));
            progress.is_over &= !is_survey || member->phase == PHASE_ENDED || member->sighting.count == LOOKS;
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
static void pronounce(struct supervisor *supervisor, enum stance stance)
{
    const struct launch *first = supervisor_find(supervisor, FIRST_JOB);
    print_survey(supervisor, stance_verdict(stance));
    supervisor->watchdog.pronounced = stance;
    if (stance != STANCE_ABORT)
        return;
    if (supervisor->serves_adopted && first)
        probe(supervisor, first, 0, PROBE_QUIT);
    else
        supervisor_fail(supervisor, STATUS_FAILURE, NULL);
}

static void end_wave(struct supervisor *supervisor, bool is_answered)
{
    struct watchdog *watchdog = &supervisor->watchdog;
    enum stance stance = is_answered && !watchdog->is_disturbed ? common_stance(supervisor) : STANCE_UNKNOWN;
    bool was_survey = watchdog->under_way == WAVE_SURVEY;
    watchdog->under_way = WAVE_NONE;
    watchdog->clean_waves = stance == STANCE_UNKNOWN ? 0 : watchdog->clean_waves + 1;
    if (!was_survey)
        return;
    if (++watchdog->surveys_done == watchdog->timeout_survey) {
        print_survey(supervisor, "at the timeout:");
        supervisor_fail(supervisor, STATUS_TIMEOUT, NULL);
    } else if (watchdog->clean_waves > stance_waves(stance)) {
        pronounce(supervisor, stance);
    }
}

static void tend_wave(struct supervisor *supervisor)
{
    struct watchdog *watchdog = &supervisor->watchdog;
    if (has_passed(watchdog->second_look, supervisor->now)) {
        watchdog->second_look = FOREVER;
        order_look(&supervisor->cluster);
    }
    struct progress progress = spread_wave(supervisor);
    bool gives_way = watchdog->under_way == WAVE_COUNT && watchdog->surveys_wanted > watchdog->surveys_done;
    if (progress.is_over || has_passed(watchdog->deadline, supervisor->now))
        end_wave(supervisor, progress.is_answered);
    else if (gives_way)
        watchdog->under_way = WAVE_NONE;
}

int64_t watchdog_tend(struct supervisor *supervisor)
{
    struct watchdog *watchdog = &supervisor->watchdog;
    if (supervisor->has_stopped)
        return FOREVER;
    if (watchdog->under_way != WAVE_NONE)
        tend_wave(supervisor);
    if (watchdog->under_way == WAVE_NONE) {
        enum stance stance = common_stance(supervisor);
        bool is_wanted = watchdog->surveys_wanted > watchdog->surveys_done;
        if (!is_wanted && stance == STANCE_UNKNOWN)
            return FOREVER;
        begin_wave(supervisor, is_wanted || watchdog->clean_waves >= stance_waves(stance));
        spread_wave(supervisor);
    }
    return earlier(watchdog->second_look, watchdog->deadline);
}
