#include "mpiexec/head/output_routing.h"

#include "mpiexec/report/output_files.h"

/* Hydra numbers the hosts from 0 in the order of their ranks, and the head's own may have none. */
static void complete_origin(const struct supervisor *supervisor, struct origin *origin, int host)
{
    const struct cluster *cluster = &supervisor->cluster;
    origin->host = host - LOCAL_HOST - (host > LOCAL_HOST && !supervisor->uses_local_host);
    origin->host_name = cluster->hosts[host].name;
    origin->head_name = cluster->hosts[HEAD].name;
    origin->elapsed = supervisor->now - supervisor->start_time;
    origin->date = time(NULL);
}

char *output_prepare(const struct supervisor *supervisor)
{
    const struct launch *first = supervisor_find(supervisor, FIRST_JOB);
    if (!first)
        return NULL;
    struct origin origin = {.job_size = first->size};
    complete_origin(supervisor, &origin, first->members[0].host);
    char *problem = NULL;
    for (; origin.stream < STREAMS && !problem; origin.stream++) {
        char *path = pattern_expand(supervisor->cluster.options->output.paths[origin.stream], &origin);
        problem = path ? output_files_prepare(path) : NULL;
        free(path);
    }
    return problem;
}

/* What a file cannot take goes to mpiexec's own stream instead. */
void output_route(struct supervisor *supervisor, struct origin origin, int host, struct reader bytes)
{
    const struct output_options *options = &supervisor->cluster.options->output;
    complete_origin(supervisor, &origin, host);
    char *label = pattern_expand(options->label, &origin);
    char *path = pattern_expand(options->paths[origin.stream], &origin);
    struct piece piece = {origin.job, origin.rank, origin.stream, bytes, label, origin.job_size == 1};
    if (!path || !output_files_add(path, &piece, options->makes_empty_files) || options->copies_files)
        sink_add(supervisor_sink(supervisor, origin.stream), &piece);
    free(label);
    free(path);
}

/* It is printed at once, since the job may have failed for another reason already. */
static void report_file_problem(struct supervisor *supervisor)
{
    char *problem = output_files_take_problem();
    if (!problem)
        return;
    supervisor_report(supervisor, problem);
    supervisor_fail(supervisor, STATUS_FAILURE, NULL);
    free(problem);
}

int64_t output_progress(struct supervisor *supervisor)
{
    int64_t deadline = output_files_progress(supervisor->now);
    report_file_problem(supervisor);
    return deadline;
}

void output_finish(struct supervisor *supervisor)
{
    for (int stream = 0; stream < STREAMS; stream++)
        sink_finish(&supervisor->sinks[stream]);
    output_files_close();
    report_file_problem(supervisor);
}
