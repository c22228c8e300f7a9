#include "mpiexec/head/observations.h"

#include "mpiexec/report/check_findings.h"
#include "mpiexec/report/profile_tables.h"
#include "mpiexec/report/trace.h"

/* Bounds what a rank may claim, so that sums cannot overflow in any real job. */
#define LONGEST_TIME (INT64_C(1) << 62)

struct observed_rank {
    bool is_known;
    struct writer pending; /* the fields of its ENTRY_PENDING */
    int64_t pending_since;
};

/* Kept until mpiexec ends, unlike the job's struct launch. */
struct observed_job {
    struct link link;
    int number;
    int earlier_programs; /* of the same ranks */
    int size;
    int first_track; /* in the trace */
    char *program;
    struct observed_rank *ranks;
    struct profile *profile;
    struct findings findings;
};

static struct observed_job *job_of(struct supervisor *supervisor, const struct launch *launch)
{
    int tracks = 0;
    FOR_EACH (struct observed_job, job, &supervisor->observed_jobs) {
        if (job->number == launch->number && job->earlier_programs == launch->program)
            return job;
        tracks += job->size;
    }
    const struct words *words = &launch->spec.apps[0].words;
    struct observed_job *job = allocate(1, sizeof *job);
    *job = (struct observed_job){.number = launch->number,
                                 .earlier_programs = launch->program,
                                 .size = launch->size,
                                 .first_track = tracks,
                                 .program = format_text("%s", words->count > 0 ? words->items[0] : ""),
                                 .ranks = allocate(launch->size, sizeof *job->ranks),
                                 .profile = profile_create(launch->size)};
    list_append(&supervisor->observed_jobs, &job->link);
    return job;
}

static int64_t get_amount(struct reader *entry)
{
    return (int64_t)(get_wide(entry) % LONGEST_TIME);
}

static struct span get_span(struct reader *entry, const struct observed_job *job, int rank)
{
    struct span span = {.track = job->first_track + rank};
    span.function = get_text(entry);
    span.thread = get_number(entry, 0, INT32_MAX);
    span.start_time = get_amount(entry);
    span.time = get_amount(entry);
    span.calls = get_amount(entry);
    span.awaited = get_number(entry, NOBODY, job->size - 1);
    span.comm = get_text(entry);
    return span;
}

static void read_total(struct observed_job *job, int rank, struct reader *entry)
{
    const char *function = get_text(entry);
    struct cost cost = {.calls = (double)get_amount(entry)};
    cost.time = (double)get_amount(entry);
    cost.waited = (double)get_amount(entry);
    if (!entry->failed)
        profile_add_calls(job->profile, rank, function, cost);
}

static void read_span(struct observed_job *job, int rank, struct reader *entry, bool is_pending)
{
    const uint8_t *start = entry->next;
    struct span span = get_span(entry, job, rank);
    if (entry->failed)
        return;
    if (is_pending)
        put_raw(&job->ranks[rank].pending, start, entry->next - start);
    else
        trace_add(&span);
}

static void read_entry(struct observed_job *job, int rank, struct reader *entry)
{
    enum entry_kind kind = get_number(entry, 0, ENTRY_KINDS - 1);
    if (kind == ENTRY_ELAPSED) {
        job->ranks[rank].pending.length = 0;
        profile_add_elapsed(job->profile, rank, (double)get_amount(entry));
    } else if (kind == ENTRY_TOTAL) {
        read_total(job, rank, entry);
    } else if (kind == ENTRY_FINDING) {
        findings_read(&job->findings, job->size, rank, entry);
    } else if (kind == ENTRY_WAITED) {
        int awaited = get_number(entry, 0, job->size - 1);
        profile_add_wait(job->profile, rank, awaited, (double)get_amount(entry));
    } else {
        read_span(job, rank, entry, kind == ENTRY_PENDING);
    }
}

static char *name_job(const struct observed_job *job)
{
    bool is_spawned = job->number != FIRST_JOB;
    if (job->earlier_programs > 0)
        return format_text(" of program %d%s%s", job->earlier_programs + 1,
                           is_spawned ? " of the spawned " : "", is_spawned ? job->program : "");
    return is_spawned ? format_text(" of the spawned %s", job->program) : format_text("%s", "");
}

void observations_receive(struct supervisor *supervisor, const struct launch *launch, int rank,
                          struct reader message)
{
    struct observed_job *job = job_of(supervisor, launch);
    if (!job->ranks[rank].is_known) {
        char *job_name = name_job(job);
        char *name = format_text("rank %d%s on %s", rank, job_name,
                                 supervisor->cluster.hosts[launch->members[rank].host].name);
        trace_name_track(job->first_track + rank, name);
        free(name);
        free(job_name);
    }
    job->ranks[rank].is_known = true;
    job->ranks[rank].pending_since = supervisor->now;
    while (message.left > 0 && !message.failed)
        read_entry(job, rank, &message);
}

/* A call that never returned lasts until the end. */
static void close_pending(struct observed_job *job, int rank, int64_t now)
{
    struct observed_rank *observed = &job->ranks[rank];
    if (observed->pending.length > 0) {
        struct reader entry = reader_of(observed->pending.bytes, observed->pending.length);
        struct span span = get_span(&entry, job, rank);
        span.time += now - observed->pending_since;
        span.is_unfinished = true;
        trace_add(&span);
        double time = (double)span.time;
        profile_add_elapsed(job->profile, rank, (double)(now - observed->pending_since));
        profile_add_calls(job->profile, rank, span.function, (struct cost){1, time, time});
        if (span.awaited != NOBODY)
            profile_add_wait(job->profile, rank, span.awaited, time);
    }
    free(observed->pending.bytes);
}

static void finish_job(struct supervisor *supervisor, struct observed_job *job, struct sink *sink)
{
    const struct options *options = supervisor->cluster.options;
    for (int rank = 0; rank < job->size; rank++)
        close_pending(job, rank, supervisor->now);
    char *job_name = name_job(job);
    char *text = options->profiles || !options->trace_path ? profile_format(job->profile, job_name) : NULL;
    if (text)
        sink_report(sink, text);
    free(text);
    text = findings_format(&job->findings, job->size, job_name);
    if (job->findings.count > 0 || (options->checks && job->number == FIRST_JOB))
        sink_report(sink, text);
    if (job->findings.errors > 0 && supervisor->status == 0)
        supervisor->status = STATUS_FAILURE;
    free(text);
    free(job_name);
    profile_free(job->profile);
    free(job->ranks);
    free(job->program);
    list_remove(&supervisor->observed_jobs, &job->link);
    free(job);
}

void observations_finish(struct supervisor *supervisor, struct sink *sink)
{
    const struct options *options = supervisor->cluster.options;
    if ((options->profiles || options->checks || options->trace_path) && !supervisor->observed_jobs.first)
        sink_report(sink, "no rank reported what it observed; does the program use Dunlin?");
    FOR_EACH (struct observed_job, job, &supervisor->observed_jobs)
        finish_job(supervisor, job, sink);
    char *problem = trace_close();
    if (problem)
        sink_report(sink, problem);
    if (problem && supervisor->status == 0)
        supervisor->status = STATUS_FAILURE;
    free(problem);
}
