#include "mpiexec/head/supervisor.h"

#include <signal.h>

#include "base/assert.h"
#include "mpiexec/head/first_job.h"
#include "mpiexec/head/next_program.h"
#include "mpiexec/head/observations.h"
#include "mpiexec/head/output_routing.h"
#include "mpiexec/head/pmi_server.h"
#include "mpiexec/head/rank_requests.h"
#include "wire/control_protocol.h"

#define TIME_TO_EXPLAIN (100 * MILLISECOND)

struct sink *supervisor_sink(struct supervisor *supervisor, int stream)
{
    return &supervisor
                ->sinks[supervisor->cluster.options->output.has_one_destination ? STREAM_OUTPUT : stream];
}

void supervisor_report(struct supervisor *supervisor, const char *text)
{
    sink_report(supervisor_sink(supervisor, STREAM_ERROR), text);
}

struct launch *supervisor_find(const struct supervisor *supervisor, int number)
{
    FOR_EACH (struct launch, launch, &supervisor->launches)
        if (launch->number == number)
            return launch;
    return NULL;
}

/* Job numbers wrap around, skipping the first job's and those of running jobs. */
static int take_job_number(struct supervisor *supervisor)
{
    int number;
    do {
        number = supervisor->next_number;
        supervisor->next_number = number == INT32_MAX ? FIRST_JOB + 1 : number + 1;
    } while (supervisor_find(supervisor, number));
    return number;
}

struct launch *supervisor_add(struct supervisor *supervisor, struct job_spec *spec)
{
    struct launch *launch =
        launch_create(&supervisor->cluster, spec, take_job_number(supervisor), supervisor->seed);
    launch->first_id = launch->id;
    launch->absent_rank = -1;
    list_append(&supervisor->launches, &launch->link);
    for (int rank = 0; rank < launch->size; rank++) {
        launch->members[rank].wait.since = supervisor->now;
        supervisor->uses_local_host |=
            launch->number == FIRST_JOB && launch->members[rank].host == LOCAL_HOST;
    }
    return launch;
}

static void adopt(struct supervisor *supervisor, struct job_spec *spec)
{
    job_spec_add_app(spec)->count = 1;
    supervisor_add(supervisor, spec);
    struct writer *outbox = &supervisor->cluster.outbox;
    frame_end(outbox, frame_begin(outbox, FRAME_ADOPT, LOCAL_HOST));
    supervisor->serves_adopted = true;
}

char *supervisor_start(struct supervisor *supervisor, const struct options *options, struct job_spec *spec)
{
    struct cluster *cluster = &supervisor->cluster;
    cluster_open(cluster, options);
    for (int stream = 0; stream < STREAMS; stream++)
        supervisor->sinks[stream] = (struct sink){.break_time = FOREVER};
    supervisor->start_time = supervisor->now;
    supervisor->timeout_time =
        options->timeout && spec->count ? supervisor->now + options->timeout * SECOND : FOREVER;
    if (spec->count > 0)
        return first_job_start(supervisor, spec);
    supervisor->universe_size = launch_universe_size(cluster, 1);
    adopt(supervisor, spec);
    return NULL;
}

static int failure_signal(const struct supervisor *supervisor)
{
    const struct signal_options *chosen = &supervisor->cluster.options->signals;
    int number = supervisor->status == STATUS_TIMEOUT ? chosen->at_timeout : chosen->at_failure;
    return number ? number : SIGTERM;
}

static void end_all(struct supervisor *supervisor, int64_t delay)
{
    ending_start(supervisor, failure_signal(supervisor), delay);
}

void supervisor_record_failure(struct supervisor *supervisor, int status, char *message)
{
    if (supervisor->has_failed && !supervisor->is_cause_in_doubt) {
        free(message);
        return;
    }
    supervisor->has_failed = true;
    supervisor->is_cause_in_doubt = false;
    supervisor->status = status;
    supervisor->failure_message = message;
}

void supervisor_fail(struct supervisor *supervisor, int status, char *message)
{
    supervisor_record_failure(supervisor, status, message);
    end_all(supervisor, 0);
}

static char *describe(const struct supervisor *supervisor, const struct launch *launch, int rank,
                      const char *event)
{
    const struct member *member = &launch->members[rank];
    const char *host = supervisor->cluster.hosts[member->host].name;
    if (launch->number == FIRST_JOB)
        return format_text("rank %d on %s %s", rank, host, event);
    const char *program = launch->spec.apps[member->app].words.items[0];
    return format_text("rank %d of the spawned %s on %s %s", rank, program, host, event);
}

/* Reports a spawned job's failure to the processes connected to it. False if there are none. */
static bool pass_failure_on(struct supervisor *supervisor, struct launch *launch, const char *description)
{
    if (launch->number == FIRST_JOB || supervisor->is_ending)
        return false;
    if (launch->is_ending)
        return true;
    if (!requests_answer_parent(supervisor, launch, description)) {
        if (!requests_announce_loss(supervisor, launch, description) &&
            !supervisor->cluster.options->tolerates_faults)
            return false;
        supervisor_report(supervisor, description);
    }
    ending_start_job(supervisor, launch, failure_signal(supervisor), 0);
    return true;
}

static void fail_rank(struct supervisor *supervisor, struct launch *launch, int rank, int status,
                      const char *event)
{
    char *description = describe(supervisor, launch, rank, event);
    if (pass_failure_on(supervisor, launch, description)) {
        free(description);
        return;
    }
    supervisor_record_failure(supervisor, status, description);
    /* After Ctrl-C the others may take their time, to save their work. */
    if (!supervisor->was_interrupted)
        end_all(supervisor, status > STATUS_SIGNAL ? 0 : TIME_TO_EXPLAIN);
}

/* An empty reason means that the library has printed one. That is often the loss of a peer whose exit has not
 * been reported yet, so the peer's failure may still replace this one. */
void supervisor_abort(struct supervisor *supervisor, struct launch *launch, int rank, int status,
                      const char *reason)
{
    launch->members[rank].has_aborted = true;
    bool is_contained =
        launch->ticket || launch->is_ending || supervisor->serves_adopted ||
        (supervisor->cluster.options->tolerates_faults && !launch->members[rank].is_connected);
    if (launch->number != FIRST_JOB && is_contained) {
        fail_rank(supervisor, launch, rank, status, *reason ? reason : "met a fatal error");
        return;
    }
    if (*reason) {
        supervisor_record_failure(supervisor, status, describe(supervisor, launch, rank, reason));
    } else if (!supervisor->has_failed) {
        supervisor_record_failure(supervisor, status, NULL);
        supervisor->is_cause_in_doubt = true;
    }
    end_all(supervisor, TIME_TO_EXPLAIN);
}

/* Fails a job in which one rank exited without MPI_Init while others call it, since they would hang. */
void supervisor_check_missing_init(struct supervisor *supervisor, struct launch *launch)
{
    if (launch->rank_without_init >= 0 && (launch->joined > 0 || launch->ticket) && !launch->is_ending)
        fail_rank(supervisor, launch, launch->rank_without_init, STATUS_FAILURE,
                  "exited without calling MPI_Init");
}

static void handle_exit(struct supervisor *supervisor, struct launch *launch, int rank, enum phase phase,
                        int status, const char *event)
{
    if (supervisor->serves_adopted && launch->number == FIRST_JOB) {
        if (phase != PHASE_LEFT)
            supervisor_fail(supervisor, STATUS_FAILURE, NULL);
    } else if (phase == PHASE_JOINED && status == 0) {
        fail_rank(supervisor, launch, rank, STATUS_FAILURE, event);
    } else if (phase == PHASE_LEFT && status != 0 && !launch->is_ending) {
        /* Nobody waits for it, so the others may finish their work. */
        supervisor_record_failure(supervisor, status, describe(supervisor, launch, rank, event));
    } else if (phase != PHASE_LEFT && status != 0) {
        fail_rank(supervisor, launch, rank, status, event);
    } else if (phase == PHASE_STARTED && launch->rank_without_init < 0) {
        launch->rank_without_init = rank;
        supervisor_check_missing_init(supervisor, launch);
    }
}

/* Takes a rank out of its world, after its phase has been changed. True for a death that the job survives. */
static bool leave_world(struct supervisor *supervisor, struct launch *launch, int rank, enum phase phase,
                        int status, const char *event)
{
    ASSERT(member_is_gone(&launch->members[rank]));
    deadlock_detector_end_rank(supervisor, launch, rank, phase == PHASE_LEFT);
    requests_withdraw_names(launch, rank);
    char *description = describe(supervisor, launch, rank, event);
    bool is_tolerated = failure_coordinator_end_rank(supervisor, launch, rank, phase, status, description);
    if (is_tolerated)
        supervisor_report(supervisor, description);
    else if (!launch->members[rank].has_aborted)
        handle_exit(supervisor, launch, rank, phase, status, event);
    free(description);
    requests_release_waiters(supervisor, launch, rank);
    return is_tolerated;
}

static void end_rank(struct supervisor *supervisor, struct launch *launch, int rank, enum phase phase,
                     int status, const char *event)
{
    ASSERT(launch->members[rank].phase != PHASE_ENDED && launch->running > 0);
    launch->queued -= launch->members[rank].phase == PHASE_QUEUED;
    launch->members[rank].phase = PHASE_ENDED;
    launch->running--;
    if (phase == PHASE_JOINED && status == 0)
        event = "exited without calling MPI_Finalize";
    /* A program that was queued has not joined, and the others would wait for it. */
    if (!leave_world(supervisor, launch, rank, phase == PHASE_QUEUED ? PHASE_STARTED : phase, status, event))
        launch->absent_rank = rank;
}

void supervisor_queue_rank(struct supervisor *supervisor, struct launch *launch, int rank)
{
    enum phase phase = launch->members[rank].phase;
    launch->members[rank].phase = PHASE_QUEUED;
    launch->queued++;
    bool is_tolerated = leave_world(
        supervisor, launch, rank, phase, phase == PHASE_LEFT ? 0 : STATUS_FAILURE,
        phase == PHASE_JOINED ? "went on to another MPI program after one that did not call MPI_Finalize"
                              : "went on to another MPI program after one that failed to join");
    if (phase != PHASE_LEFT && !is_tolerated)
        launch->absent_rank = rank;
}

/* A host's number is greater than its parent's. */
static void lose_host(struct supervisor *supervisor, int lost, const char *reason)
{
    first_job_lose_host(supervisor, lost, reason);
    struct host *hosts = supervisor->cluster.hosts;
    hosts[lost].is_lost = true;
    for (int host = lost + 1; host < supervisor->cluster.count; host++)
        hosts[host].is_lost |= hosts[hosts[host].parent].is_lost;
    char *own = format_text("is lost: %s", reason);
    char *behind = format_text("is lost with %s: %s", hosts[lost].name, reason);
    FOR_EACH (struct launch, launch, &supervisor->launches) {
        for (int rank = 0; rank < launch->size; rank++) {
            const struct member *member = &launch->members[rank];
            if (member->phase != PHASE_ENDED && hosts[member->host].is_lost)
                end_rank(supervisor, launch, rank, PHASE_JOINED, STATUS_FAILURE,
                         member->host == lost ? own : behind);
        }
    }
    free(own);
    free(behind);
    requests_resume_spawns(supervisor, reason);
    if (lost == LOCAL_HOST && !supervisor->has_stopped)
        supervisor_fail(supervisor, STATUS_FAILURE, format_text("%s", reason));
}

/* Open MPI's error about the guard (CONTROL_GUARD) does not name the cause, and a script may ignore the exit
 * status. So mpiexec looks for that error in the rank's output. */
static void detect_guard_error(struct supervisor *supervisor, struct launch *launch, int rank,
                               struct reader output)
{
    static const char label[] = "Component: ";
    if (rank >= launch->size || launch->members[rank].phase == PHASE_JOINED ||
        launch->members[rank].phase == PHASE_ENDED || output.left == 0)
        return;
    char error_text[sizeof label + CONTROL_GUARD_SIZE];
    control_name_guard(stpcpy(error_text, label), &launch->first_id);
    if (memmem(output.next, output.left, error_text, strlen(error_text)))
        supervisor_abort(
            supervisor, launch, rank, STATUS_FAILURE,
            "runs Open MPI's own library, which cannot join the job. Give --abi openmpi, link the "
            "program dynamically, or put Dunlin in its container. " CONTROL_SINGLETONS_ADVICE);
}

static void receive_output(struct supervisor *supervisor, struct frame *frame, int job, int rank)
{
    struct origin origin = {.job = job, .rank = rank, .stream = get_number(&frame->fields, 0, STREAMS - 1)};
    origin.job_size = get_number(&frame->fields, 1, RANK_LIMIT);
    origin.pid = get_number(&frame->fields, 0, INT32_MAX);
    struct reader bytes = get_bytes(&frame->fields);
    if (frame->fields.failed)
        return;
    struct launch *launch = supervisor_find(supervisor, job);
    if (launch)
        detect_guard_error(supervisor, launch, rank, bytes);
    supervisor->cluster.hosts[frame->host].credit_owed += (int64_t)bytes.left;
    output_route(supervisor, origin, frame->host, bytes);
}

static void report_binding(struct supervisor *supervisor, const struct launch *launch, int rank,
                           const char *seat)
{
    char *report = describe(supervisor, launch, rank, seat);
    supervisor_report(supervisor, report);
    free(report);
}

static void receive_about_rank(struct supervisor *supervisor, struct frame *frame)
{
    struct reader *fields = &frame->fields;
    int job = get_number(fields, 0, INT32_MAX);
    int rank = get_number(fields, 0, RANK_LIMIT);
    if (frame->kind == FRAME_OUTPUT) {
        receive_output(supervisor, frame, job, rank);
        return;
    }
    struct launch *launch = supervisor_find(supervisor, job);
    if (fields->failed || !launch || rank >= launch->size || launch->members[rank].phase == PHASE_ENDED)
        return;
    if (frame->kind == FRAME_FROM_RANK) {
        requests_handle(supervisor, launch, rank, get_bytes(fields));
    } else if (frame->kind == FRAME_PMI_REQUEST && launch->members[rank].phase != PHASE_QUEUED) {
        pmi_server_receive(supervisor, launch, rank, get_bytes(fields));
    } else if (frame->kind == FRAME_PROCESS_STATE) {
        deadlock_detector_receive_sample(&launch->members[rank].process, fields);
    } else if (frame->kind == FRAME_TIME_WANTED) {
        launch->wants_time = true;
    } else if (frame->kind == FRAME_BOUND) {
        report_binding(supervisor, launch, rank, get_text(fields));
    } else if (frame->kind == FRAME_ENDED) {
        int status = get_number(fields, 0, UINT8_MAX);
        end_rank(supervisor, launch, rank, launch->members[rank].phase, status, get_text(fields));
    }
}

static void receive_topology(struct supervisor *supervisor, struct frame *frame)
{
    struct host *host = &supervisor->cluster.hosts[frame->host];
    if (!host_awaits_topology(host))
        return;
    host->topology = get_topology(&frame->fields);
    supervisor->cluster.open_surveys--;
    if (frame->fields.failed)
        supervisor_fail(supervisor, STATUS_FAILURE,
                        format_text("cannot read the topology that %s has sent", host->name));
    else if (first_job_is_waiting(supervisor))
        first_job_resume(supervisor);
    else
        requests_resume_spawns(supervisor, "");
}

void supervisor_receive(struct supervisor *supervisor, struct frame *frame)
{
    if (frame->host < LOCAL_HOST || frame->host >= supervisor->cluster.count)
        return;
    if (frame->kind == FRAME_HOST_LOST)
        lose_host(supervisor, frame->host, get_text(&frame->fields));
    else if (frame->kind == FRAME_SIGNALLED)
        ending_take_signal(supervisor, frame->host, get_number(&frame->fields, 1, NSIG - 1));
    else if (frame->kind == FRAME_TOPOLOGY)
        receive_topology(supervisor, frame);
    else
        receive_about_rank(supervisor, frame);
}

static int64_t progress_job(struct supervisor *supervisor, struct launch *launch)
{
    if (launch->running == 0) {
        list_remove(&supervisor->launches, &launch->link);
        launch_free(launch);
        return FOREVER;
    }
    next_program_progress(supervisor, launch);
    return ending_progress(supervisor, launch);
}

static void give_credit(struct supervisor *supervisor)
{
    struct cluster *cluster = &supervisor->cluster;
    for (int stream = 0; stream < STREAMS; stream++)
        if (queue_contents(&supervisor->sinks[stream].queue).left > OUTPUT_WINDOW)
            return;
    for (int host = LOCAL_HOST; host < cluster->count; host++) {
        int credit = (int)minimum(cluster->hosts[host].credit_owed, INT32_MAX);
        if (credit < OUTPUT_WINDOW / 4)
            continue;
        size_t start = frame_begin(&cluster->outbox, FRAME_CREDIT, host);
        put_number(&cluster->outbox, credit);
        frame_end(&cluster->outbox, start);
        cluster->hosts[host].credit_owed -= credit;
    }
}

int64_t supervisor_progress(struct supervisor *supervisor)
{
    if (supervisor->is_ending)
        supervisor->timeout_time = FOREVER;
    if (has_passed(supervisor->timeout_time, supervisor->now) && !supervisor->has_stopped) {
        supervisor->timeout_time = FOREVER;
        supervisor->detector.timeout_snapshot = deadlock_detector_request_snapshot(&supervisor->detector);
        supervisor_record_failure(
            supervisor, STATUS_TIMEOUT,
            format_text("ended the job at its timeout of %d s", supervisor->cluster.options->timeout));
    }
    int64_t deadline = output_progress(supervisor);
    deadline = earlier(deadline, deadlock_detector_progress(supervisor));
    FOR_EACH (struct launch, launch, &supervisor->launches)
        deadline = earlier(deadline, progress_job(supervisor, launch));
    for (int stream = 0; stream < STREAMS; stream++)
        deadline = earlier(deadline, sink_progress(&supervisor->sinks[stream], supervisor->now));
    give_credit(supervisor);
    int64_t stop_time = ending_stop_time(supervisor);
    if (!supervisor->has_stopped && !first_job_is_waiting(supervisor) &&
        (!supervisor->launches.first || has_passed(stop_time, supervisor->now))) {
        cluster_broadcast(&supervisor->cluster, FRAME_STOP);
        supervisor->has_stopped = true;
    }
    return supervisor->has_stopped ? deadline
                                   : earlier(deadline, earlier(supervisor->timeout_time, stop_time));
}

void supervisor_finish(struct supervisor *supervisor)
{
    output_finish(supervisor);
    observations_finish(supervisor, supervisor_sink(supervisor, STREAM_ERROR));
    failure_coordinator_finish(supervisor);
    if (supervisor->failure_message)
        supervisor_report(supervisor, supervisor->failure_message);
    free(supervisor->failure_message);
    free(supervisor->detector.ended_jobs);
    FOR_EACH (struct launch, launch, &supervisor->launches)
        launch_free(launch);
    requests_drop_spawns(supervisor);
    job_spec_free(&supervisor->first_job);
    cluster_close(&supervisor->cluster);
}
